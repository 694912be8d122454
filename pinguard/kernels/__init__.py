"""The kernel cache: a second store for a step's record, which keeps many variants and serves many checkouts.

A command's *key* is a digest of all that is known before it runs. Under each key lies a *manifest* of *entries*, one
for each set of headers and pins that was seen. An entry is a record whose paths fit any checkout, and it names a
kernel. Whether an entry is fresh is decided by `check`, as for any other record.
"""
