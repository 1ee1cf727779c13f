from harness_spec._rule import rules_in

TERMS = ""
FEATURES: dict[str, str] = {}
RULES = rules_in(globals())
