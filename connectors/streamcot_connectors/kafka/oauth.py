"""Tokens for OAUTHBEARER: by the client credentials grant (RFC 6749, section 4.4), or signed for Amazon MSK."""

import base64
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

import msgspec

from streamcot.errors import UserError
from streamcot.settings.kafka import Sasl
from streamcot_connectors.kafka.client import TIMEOUT, ClientError, Trouble

MSK_SECONDS = 240
"""A signature is good for 15 minutes, but temporary credentials may have as few as 5 left when they make it."""

MSK_BROKER = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")


class Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 300


class Refusal(msgspec.Struct):
    """RFC 6749, section 5.2."""

    error: str
    error_description: str = ""


class Tokens:
    """One token for all of a client's connections."""

    def __init__(self, request: Callable[[], Grant], trouble: Trouble) -> None:
        self._request, self._trouble = request, trouble
        self._lock = threading.Lock()
        self._token, self._expires, self._stale = "", 0.0, 0.0

    def current(self) -> tuple[str, float]:
        """A token and the Unix time when it expires. It is renewed at half its life, before any library asks.

        While no new one can be had, the old token serves for as long as it lasts.
        """
        with self._lock:
            now = time.time()
            if now >= self._stale:
                try:
                    grant = self._request()
                    self._token, self._expires = grant.access_token, now + grant.expires_in
                except ClientError as error:
                    if now >= self._expires:
                        self._trouble.note(str(error), refused=True)
                        raise
                self._stale = (now + self._expires) / 2
            return self._token, self._expires


def tokens_for(sasl: Sasl | None, brokers: list[str], trouble: Trouble) -> Tokens | None:
    """None for a login that needs no token."""
    if sasl and sasl.mechanism == "OAUTHBEARER":
        return Tokens(partial(_client_credentials, sasl), trouble)
    if sasl and sasl.mechanism == "AWS_MSK_IAM":
        return Tokens(_msk_signer(sasl, brokers), trouble)
    return None


def _client_credentials(sasl: Sasl) -> Grant:
    form = {"grant_type": "client_credentials", "scope": sasl.scope, "audience": sasl.audience}
    secret = sasl.password.get_secret_value()
    login = f"{quote_plus(sasl.username)}:{quote_plus(secret)}"
    request = Request(str(sasl.token_url), urlencode({name: value for name, value in form.items() if value}).encode())
    request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(login.encode()).decode()}")
    try:
        with urlopen(request, timeout=TIMEOUT) as response:
            return msgspec.json.decode(response.read(), type=Grant, strict=False)
    except (OSError, HTTPException, msgspec.DecodeError) as error:
        reason = _explanation(error) if isinstance(error, HTTPError) else ""
        for spelling in filter(None, (secret, quote_plus(secret))):  # A provider may quote what it was sent.
            reason = reason.replace(spelling, "***")
        raise ClientError(f"kafka.sasl.token_url gave no token: {error}{reason[:300]}") from None


def _explanation(response: HTTPError) -> str:
    with response, suppress(OSError, HTTPException, ValueError):
        refusal = msgspec.json.decode(response.read(1 << 16), type=Refusal)
        return f" ({' '.join(f'{refusal.error}: {refusal.error_description}'.split()).removesuffix(':')})"
    return ""


def _msk_signer(sasl: Sasl, brokers: list[str]) -> Callable[[], Grant]:
    """The token is a signed URL. Making it contacts nobody, except to fetch the credentials."""
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
    except ImportError:
        raise UserError("kafka.sasl: AWS_MSK_IAM needs an extra; in streamcot's folder: pip install '.[msk]'") from None
    region = sasl.region or next(iter(MSK_BROKER.findall(",".join(brokers))), None)
    if not region:
        raise UserError("kafka.sasl.region: the brokers' names do not show the cluster's region, so set it")

    def sign() -> Grant:
        try:
            return Grant(MSKAuthTokenProvider.generate_auth_token(region)[0], MSK_SECONDS)
        except AttributeError:  # The signer does not check that it found any.
            raise ClientError("there are no AWS credentials in the environment, the profile or the role") from None
        except Exception as error:  # Each source of credentials has errors of its own.
            raise ClientError(f"AWS's signer gave no token: {error}") from None

    return sign
