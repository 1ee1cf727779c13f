"""The loop's judge: a fold over a session's facts, in memory that does not grow with the session.

`judge` hands each fact to the pieces that it concerns. `cursor` knows where in its plan the loop
has certainly got to. Against that, `plan` judges the order of steps, `calls` each call from hook to
result, and `pauses` the cause of each pause. `states`, `budget`, `hooks` and `events` each judge
one view of the session, and `inert` the inputs that must change nothing. All report to `monitor`.

Loops differ in what they show and when, so a piece accuses only on what is certain.
"""
