"""Server addresses: checking one, and telling whether two spellings name the same server."""

import posixpath
import re
import time
from functools import lru_cache
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

_THIS_MACHINE = {"localhost", "127.0.0.1", "::1", "0.0.0.0", "::"}
_DEFAULT_PORTS = {"http": 80, "https": 443}


def checked_address(url: str) -> str:
    """Return an API's base URL without its closing slash, or raise `ValueError`."""
    parts = urlsplit(url)
    # Reading the port is what checks it.
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("It must look like http://127.0.0.1:8000/v1.")
    if re.search(r"[\s#]", url) or not url.isprintable():
        raise ValueError("It cannot hold a space, a control character or a '#'.")
    if "api-version=" in parts.query:
        raise ValueError("For Azure, write it as https://RESOURCE.openai.azure.com/openai/v1.")
    if route := re.search(r"/(?:chat/completions|v1/messages)(?=/*$)", parts.path):
        raise ValueError(f"Leave {route[0]} off its end.")
    if parts.username or parts.password or parts.query:
        raise ValueError("It is stored in clear, so it cannot hold a login or a query.")
    return url.rstrip("/")


def is_loopback(url: str) -> bool:
    """Tell whether requests to an address stay on this machine, and pass no proxy or tunnel."""
    parts = urlsplit(url)
    host = (parts.hostname or "").rstrip(".")
    if host not in _THIS_MACHINE and not re.fullmatch(r"127(\.\d{1,3}){3}", host):
        return False
    if getproxies().keys() & {parts.scheme, "all"} and not proxy_bypass(parts.netloc):
        return False
    from dynamictrf.settings.listeners import ends_here  # Only this needs psutil.

    return ends_here(parts.port or _DEFAULT_PORTS[parts.scheme], int(time.monotonic()))


@lru_cache(maxsize=256)
def canonical(url: str) -> str:
    """Return the one spelling by which an address is compared.

    The host's case, a default port, the name used for this machine, spare slashes and a closing
    API version make no difference. Text that is no URL, such as "local", comes back as it is.
    """
    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").rstrip("."), parts.port
    except ValueError:
        return url
    if not host:
        return url
    host = "127.0.0.1" if host in _THIS_MACHINE else f"[{host}]" if ":" in host else host
    if port not in (None, _DEFAULT_PORTS.get(parts.scheme)):
        host += f":{port}"
    path = posixpath.normpath("/" + unquote(parts.path).lstrip("/"))
    return f"{parts.scheme}://{host}{re.sub(r'/(v1|v1beta1?|v1alpha)?$', '', path)}"
