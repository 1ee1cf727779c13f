from scripts import rules_page


def test_the_rules_page_is_current():
    assert rules_page.PAGE.read_text(encoding="utf-8") == rules_page.page(), "run `make docs`"
