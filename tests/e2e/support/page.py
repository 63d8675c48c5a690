"""Finding things on the web page."""


def card(page, title):
    return page.locator("section.card", has=page.get_by_role("heading", name=title, exact=True))
