from scripts import rules_page


def test_the_rules_page_is_current():
    assert rules_page.PAGE.read_text(encoding="utf-8") == rules_page.page(), "run `make docs`"


def test_every_rule_is_linked_to_code_that_judges_it():
    assert [r.id for r in rules_page.RULES.values() if not rules_page.judged_in(r.part)[r.id]] == []
