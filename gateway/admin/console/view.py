"""Templates, and how they show times, amounts and states."""

from typing import Any
from urllib.parse import urlencode

import jinja2
from litestar import MediaType, Response
from markupsafe import Markup

from gateway.admin.dependencies import AnyRequest
from gateway.model.money import show_money
from gateway.model.person import mask
from gateway.operations.status import show_age

TONES = {
    word: tone
    for tone, words in {
        "good": "forwarded delivered succeeded active pulling healthy authorised consumed won 200",
        "warn": "pending processing waiting paused skipped refunded partially_refunded defended placed",
        "bad": "rejected unconfirmed unrecognized failed failing removed attention opened lost",
    }.items()
    for word in words.split()
}


def render(request: AnyRequest, template: str, status: int = 200, **context: Any) -> Response[str]:
    session = request.scope.get("session")
    session = session if isinstance(session, dict) else {}
    query = {name: value for name, value in request.query_params.items() if value}
    page = _templates.get_template(f"{template}.html").render(
        actor=request.state.get("actor"),
        operator=request.state.get("role") == "operator",
        csrf=session.get("csrf"),
        notice=session.pop("notice", None),
        path=request.url.path,
        query=query,
        here=_link(request.url.path, **query),
        **context,
    )
    return Response(page, status_code=status, media_type=MediaType.HTML)


def _link(path: str, /, **query: object) -> str:
    filled = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{filled}" if filled else path


def _time(at: str | None) -> Markup:
    """The page's script turns it into the viewer's zone."""
    if at is None:
        return Markup("-")
    return Markup('<time datetime="{0}" title="{0}">{1} UTC</time>').format(at, at[:19].replace("T", " "))


def _badge(word: str | None) -> Markup:
    word = word or "unknown"
    tone = "bad" if word.startswith("alert.") else TONES.get(word.replace(".", " ").split()[-1], "plain")
    return Markup('<span class="badge {}">{}</span>').format(tone, word)


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("gateway.admin.console"),
    autoescape=True,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: "" if value is None else value,
)
_templates.globals["link"] = _link
_templates.filters |= {
    "time": _time,
    "badge": _badge,
    "money": show_money,
    "mask": mask,
    "age": show_age,
    "number": lambda count: f"{count:,}".replace(",", "."),
}
