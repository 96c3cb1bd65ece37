"""A run as one offline HTML page. All analysis and wording is done here; the page's scripts only draw."""

from aiowhy.page.document import Side, check_page_path, notebook_html, render, render_pair, write_page
from aiowhy.page.window import Scope

__all__ = ["Scope", "Side", "check_page_path", "notebook_html", "render", "render_pair", "write_page"]
