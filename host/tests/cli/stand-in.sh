#!/bin/sh
# Linked under a tool's name, runs the script of that name in the current folder. A test can't simply write a
# program: while another test forks, the file may still be open for writing, and then it can't be started.
exec sh "./${0##*/}" "$@"
