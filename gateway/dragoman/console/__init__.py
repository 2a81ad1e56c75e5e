"""The console: static files that read /api/v1 with the admin token. They hold no data, so anyone may fetch them."""

from importlib.resources import files
from pathlib import PurePath

from aiohttp import web

from dragoman.admin.routes import render_error
from dragoman.call import Call
from dragoman.door.site import Site
from dragoman.errors import refusal
from dragoman.telemetry.observer import LOOK
from dragoman.telemetry.record import ADMIN

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    # With trusted types the browser refuses to parse any string as markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def serve_console(site: Site) -> None:
    for path, handler in (("/console/{name:.*}", _file), ("/console", _add_slash)):
        site.add("GET", path, handler, front=ADMIN, operation=LOOK, render_error=render_error, public=True)


async def _file(request: web.Request, call: Call) -> web.Response:
    name = request.match_info["name"] or "index.html"
    for file in files(__name__).joinpath("static").iterdir():
        if file.name == name and (media_type := _MEDIA_TYPES.get(PurePath(name).suffix)):
            headers = call.stamps() | _HEADERS
            return web.Response(body=file.read_bytes(), content_type=media_type, charset="utf-8", headers=headers)
    raise refusal("resource_not_found", f"The console has no file {name[:200]!a}.")


async def _add_slash(request: web.Request, call: Call) -> web.Response:
    """Relative, as all the console's URLs are, so that it works under a proxy's prefix."""
    return web.Response(status=308, headers=call.stamps() | {"Location": "console/"})
