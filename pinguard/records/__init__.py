"""What each output was made from, and whether it has to be made again.

A step that ends well leaves one `Record` (record.py) in a `Store` (store.py). It names the command, the toolchain, each
file that was read with a digest of its content, and the folders in which headers were looked for (search.py).

Whoever wants to know whether an output is still good hands its record to `check` (check.py), which answers:

    fresh     nothing that it was made from has changed
    restamp   its code would come out the same, but its stamp would not
    rerun     the command must run again, for the reason that is given
    foreign   all is as it was, except that something else has written the output since

A restamped object is the one that a compile would give, except that its debug information and `__FILE__` keep the
folder in which a checkout lay when it was compiled.

Every compile and every build comes here, so this package does not import the judge.
"""
