"""Takes a text through each step that finds something private in it."""

import re
from collections.abc import Iterable
from functools import partial

from envdoctor.redaction import addresses, labels
from envdoctor.redaction.accounts import hide_accounts
from envdoctor.redaction.commands import without_arguments
from envdoctor.redaction.hosts import Hosts
from envdoctor.redaction.identity import Identity
from envdoctor.redaction.paths import Paths
from envdoctor.redaction.pseudonyms import Pseudonyms
from envdoctor.redaction.tokens import hide_tokens
from envdoctor.redaction.values import hide_possible_passwords, hide_settings
from envdoctor.redaction.vocabulary import is_ordinary

# Passwords are often pasted with their @ and / unescaped.
_URL_LOGIN = r"[^\s/:]+:[^\s/@]*@\w*/[^\s@]{0,200}(?=@\w+\.)|[^\s/]*|[^\s/:]+:(?!\d+/)[^\s@]{1,200}"
_URL = rf"://(?:(?P<login>{_URL_LOGIN})@)?(?P<host>\w(?:[\w.-]*\w)?)?"
_QUERY_VALUE = r"""(?P<before>(?<=\S)[?&][\w.-]{1,40}=)(?P<value>[^\s&'"<>)]+)"""

_ENCODED_URL = r"""(?i)(?<=%3A%2F%2F)[^\s'"]+"""

_UUID = r"(?i)(?<![0-9a-f])[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<=(?-i:GPU|MIG)-)[0-9a-f]{8}[0-9a-f-]*"
_SELECTED_UUID = r"(?<=GPU-|MIG-)[0-9a-fA-F][0-9a-fA-F-]*"
_HL_UUID = r"\b\w{4}-HL\w{4,8}-\d\d-\w{6}(?:-\d\d){3}\b"
_VARIABLE_OF_PATHS = r"[A-Z_]*(?:PATH|_DIR|_HOME|_PREFIX|_ENV|_FILE|_ROOT)"
_ENTRY_OF_A_PATH_LIST = r"(?:\b[A-Za-z]:\\)?[^:;]+"


class Redactor:
    """Within one redactor, equal values get equal pseudonyms and different values get different ones."""

    def __init__(self, identity: Identity | None = None) -> None:
        identity = Identity.of_this_machine() if identity is None else identity
        self.pseudonyms = Pseudonyms()
        for user in identity.users:
            self.pseudonyms.user(user)
        for host in identity.hosts:
            self.pseudonyms.host(host)
        self._hosts = Hosts(self.pseudonyms)
        self._paths = Paths(self.pseudonyms, identity.homes)
        self._secret = partial(self.pseudonyms.of, "secret")
        self._known_secrets = identity.secrets

    def allow_packages(self, names: Iterable[str]) -> None:
        """Keep these canonical names where they are folders, or look like hosts."""
        self._paths.packages.update(names)
        self._hosts.packages.update(self._paths.packages)

    def text(self, text: str) -> str:
        self.pseudonyms.reserve(text)
        for secret in self._known_secrets:
            if secret in text:
                text = text.replace(secret, self._secret(secret))
        # Labels and addresses come before tokens, which cannot tell what kind of thing they hide.
        text = self._addresses(self._urls(without_arguments(text)))
        text = hide_tokens(self._labelled_values(text), self._secret)
        text = hide_accounts(text, partial(self.pseudonyms.user, certain=False))
        text = self._hosts.in_text(self._paths.without_home(text))
        # An address is told from a version by the words before it, and no folder's name is to be taken for one.
        text = self._paths.in_text(re.sub(addresses.IPV4, self._ipv4, text))
        text = hide_possible_passwords(self.pseudonyms.replace_names(text), self._secret)
        return hide_settings(text, partial(self.pseudonyms.of, "value"))

    def value(self, name: str, value: str) -> str:
        """Redact what a variable or a key holds. Its name may say what the value's shape does not."""
        if name.endswith("VISIBLE_DEVICES"):
            value = re.sub(_SELECTED_UUID, lambda match: self.pseudonyms.uuid(match[0]), value)
        kind = labels.kind_of(name)
        if kind and value:
            value = self._labelled(kind, value if kind == "secret" else self.text(value))
        elif re.fullmatch(_VARIABLE_OF_PATHS, name) and "://" not in value:
            return re.sub(_ENTRY_OF_A_PATH_LIST, lambda match: self.path(match[0]), value)
        return self.text(value)

    def path(self, path: str) -> str:
        """Redact what is one path from end to end, so that a space is part of a folder's name."""
        self.pseudonyms.reserve(path)
        return self.text(self._paths.path(self._paths.without_home(path)))

    def secrets(self, text: str) -> str:
        """Redact only credentials, in a text whose shape leaves no room for a path or an address."""
        self.pseudonyms.reserve(text)
        return hide_tokens(self._labelled_values(self._uuids(text)), self._secret)

    def _urls(self, text: str) -> str:
        if "://" in text:
            text = re.sub(_URL, self._url, text)
        if "%" in text:
            text = re.sub(_ENCODED_URL, lambda match: self._secret(match[0]), text)
        return re.sub(_QUERY_VALUE, self._query_value, text) if "=" in text else text

    def _url(self, match: re.Match[str]) -> str:
        login = match["login"]
        if login and login != "git":
            login = self._secret(login)
        host = self._hosts.host(match["host"], certain=False) if match["host"] else ""
        return f"://{login}@{host}" if login else f"://{host}"

    def _query_value(self, match: re.Match[str]) -> str:
        is_harmless = len(match["value"]) < 6 and is_ordinary(match["value"])
        return match[0] if is_harmless else match["before"] + self._secret(match["value"])

    def _uuids(self, text: str) -> str:
        if "-HL" in text:
            text = re.sub(_HL_UUID, lambda match: self.pseudonyms.uuid(match[0]), text)
        return re.sub(_UUID, lambda match: self.pseudonyms.uuid(match[0]), text) if "-" in text else text

    def _addresses(self, text: str) -> str:
        text = re.sub(addresses.MAC, lambda match: self.pseudonyms.of("mac", match[0].lower()), self._uuids(text))
        return re.sub(addresses.IPV6, self._ipv6, text) if ":" in text else text

    def _ipv4(self, match: re.Match[str]) -> str:
        return self.pseudonyms.of("ip", match[0]) if addresses.is_ipv4(match) else match[0]

    def _ipv6(self, match: re.Match[str]) -> str:
        return self.pseudonyms.of("ip", match[0].lower()) if addresses.is_ipv6(match[0]) else match[0]

    def _labelled_values(self, text: str) -> str:
        for label in labels.hinted_in(text):
            for pattern in label.patterns_for(text):
                text = re.sub(pattern, partial(self._labelled_match, label.kind), text)
        return text

    def _labelled_match(self, kind: str, match: re.Match[str]) -> str:
        if labels.is_prose(kind, match):
            return match[0]
        before, after = (
            match.string[match.start() : match.start("value")],
            match.string[match.end("value") : match.end()],
        )
        return before + self._labelled(kind, match["value"]) + after

    def _labelled(self, kind: str, value: str) -> str:
        if kind in ("secret", "project") or (kind == "serial" and any(map(str.isdigit, value))):
            return self.pseudonyms.of(kind, value)
        if kind == "user":
            return re.sub(r"\A[^\W\d][\w.-]*", lambda match: self.pseudonyms.user(match[0], certain=False), value)
        return self._hosts.in_a_list(value) if kind == "host" and "/" not in value else value
