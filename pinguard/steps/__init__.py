"""Running one command of a build so that its output gets a true stamp.

sequence.py is the order of events, and the place to start. Each sort of step fills in its stages:

    compile.py   a compile in a guarded CMake target
    link.py      the link of such a target
    wrap.py      any other command: `wrap`, shims and `pinguard_command`
    derive.py    data that was made in Python

They share runner.py, which runs the command and has it list what it read, and recorder.py, which turns that list into
a record. evidence/ judges what was read and written. caches/ keeps ccache and sccache from handing out old code.
"""
