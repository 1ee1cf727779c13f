"""All that the suite may use of the spec beyond its public names. It is not for users.

Here is what the parts share, and beside it a module for each part. import-linter keeps the suite
away from every other private module of the spec.
"""

from harness_spec._catalogue import VERSIONS
from harness_spec._codec import ShapeError, decode, encode
from harness_spec._contracts import Condition, conditions, implies, switch_on
from harness_spec._faults import ENVIRONMENT, EXTENDED, FAULTS, Chain, Environment, Failure
from harness_spec._json import canonical, copy_json
from harness_spec._judges.blame import Finding, Judgement
from harness_spec._judges.environment import put_down_to
from harness_spec._monitor import Breach, Monitor
from harness_spec._rule import Harm
