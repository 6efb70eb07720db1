"""Finds what names a person, a machine or a device by its shape."""

import ipaddress
import re
from collections.abc import Collection

from buildcheck.privacy import vocabulary
from buildcheck.privacy.placeholders import PLACEHOLDER, Placeholders

_NAME = r"(?:\[[a-z]+\d*\]|\w(?:[\w.+-]{0,253}\w)?)"
SSH = re.compile(rf"\bssh:(?!//)(?:({_NAME})@)?(\[[^\s\]]+\]|{_NAME})")
DOCKER = re.compile(r"(?<=\bdocker:)\w(?:[\w./:@-]*\w)?")
EXEC = re.compile(
    r"""(?<='exec:)(?:'"'"'|'"\$\w+"'|[^'])+|(?<=\bexec:)(?:"[^"]+"|'[^']+'|[^\s'"\[][^\s)]*)"""
)
URL_HOST = re.compile(rf"(://(?:\[secret\]@)?)({_NAME})")
PUBLIC_HOST = re.compile(
    r"([\w.-]+\.)?(apache\.org|mxnet\.io|github\.com|pypi\.org|pythonhosted\.org|python\.org"
    r"|numpy\.org|nvidia\.com|intel\.com|anaconda\.org)"
)
# memcpy@GLIBC_2.14 is a symbol, and python@3.9 a package.
ACCOUNT = re.compile(
    rf"(?<![\w.+-])({_NAME})@(?![A-Z]+_[\dA-Z]|plt\b|sha256:|lib\w+\.so|\d+\.\d+(?!\.))({_NAME})"
)
INNER_HOST = re.compile(
    r"(?<![\w.-])(?:(?:[A-Za-z0-9][\w-]{0,62}\.){1,8}(?:internal|lan|corp|localdomain|intranet"
    r"|cluster\.local|amazonaws\.com)|(?:ip|ec2)(?:-\d{1,3}){4})(?![\w-]|\.\w)"
)
DEVICE = re.compile(
    r"\b(?:GPU|MIG)-(?:GPU-)?[0-9a-f]{4}[0-9a-f-]*|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
    re.IGNORECASE,
)
SERIAL = re.compile(r"(?i)(\bserial(?:[ _]?(?:number|no\.?))? *[:=#]? *)([A-Z]*\d\w{5,})")
MAC = re.compile(r"(?i)(?<![\w-])[0-9a-f]{2}([:-])(?:[0-9a-f]{2}\1){4}[0-9a-f]{2}(?![\w-]|:\w)")
IPV6 = re.compile(r"(?i)(?<![\w:.])(?:[0-9a-f]{0,4}:){2,7}[0-9a-f]{1,4}(?!\w|\.\d)")
IPV4 = re.compile(r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\w|\.\d)")
LAST_WORD = re.compile(r"([A-Za-z]+)\d*[ :=(_-]{1,3}$")


def _is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return any(map(str.isdigit, text))


class Identities:
    def __init__(self, placeholders: Placeholders, versions: Collection[str]) -> None:
        """`versions` are the texts that the result holds as versions: 8.0.5.39 is no address."""
        self._of, self._versions = placeholders.of, versions

    def _host(self, name: str) -> str:
        return self._of("address" if _is_address(name.strip("[]")) else "host", name)

    def _ssh(self, found: re.Match[str]) -> str:
        user = f"{self._of('user', found[1])}@" if found[1] else ""
        return f"ssh:{user}{self._host(found[2])}"

    def _image(self, found: re.Match[str]) -> str:
        """Its first part may be a registry, and errors name that and the repository alone."""
        first, slash, rest = found[0].partition("/")
        if slash and re.search("[.:]", first):
            self._host(first.partition(":")[0])
        elif vocabulary.well_known(re.sub(r"slim|devel|[cg]pu|ubuntu", "", found[0])):
            return found[0]
        else:
            rest = found[0]
        stand_in = self._of("image", found[0])
        self._of("image", re.split("[:@]", rest)[0] or found[0])
        return stand_in

    def _url(self, found: re.Match[str]) -> str:
        return found[0] if PUBLIC_HOST.fullmatch(found[2]) else found[1] + self._host(found[2])

    def _account(self, found: re.Match[str]) -> str:
        if found[1] == "[secret]":
            return found[0]
        if re.search(r"\.[A-Za-z]{2,}$", found[2]) and not PLACEHOLDER.fullmatch(found[1]):
            return self._of("address", found[0])
        return f"{self._of('user', found[1])}@{self._host(found[2])}"

    def _address(self, found: re.Match[str]) -> str:
        return self._of("address", found[0]) if _is_address(found[0]) else found[0]

    def _address_unless_version(self, found: re.Match[str]) -> str:
        before = found.string[max(0, found.start() - 30) : found.start()]
        word = last[1].lower() if (last := LAST_WORD.search(before)) else ""
        named = word in vocabulary.SOFTWARE or word in ("version", "ver", "driver", "release")
        if named or before.endswith(("==", ">=", "<=")) or found[0] in self._versions:
            return found[0]
        return self._address(found)

    def hidden(self, text: str) -> str:
        text = EXEC.sub(lambda found: self._of("command", found[0]), text)
        text = DOCKER.sub(self._image, text)
        text = SSH.sub(self._ssh, text)
        text = URL_HOST.sub(self._url, text)
        if "@" in text:
            text = ACCOUNT.sub(self._account, text)
        text = INNER_HOST.sub(lambda found: self._of("host", found[0]), text)
        text = DEVICE.sub(lambda found: self._of("id", found[0]), text)
        text = SERIAL.sub(lambda found: found[1] + self._of("id", found[2]), text)
        text = MAC.sub(lambda found: self._of("address", found[0]), text)
        text = IPV6.sub(self._address, text)
        return IPV4.sub(self._address_unless_version, text)
