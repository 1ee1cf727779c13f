"""`harnesscheck audit`: holds logs, traces and transcripts against the rules.

`reading` tells the files apart. A session log goes to `log/`, spans go to `traces/`, and a list of
messages goes to `transcripts`. All three add to one `Results`.
"""
