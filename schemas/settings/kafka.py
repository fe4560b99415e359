"""Where the cluster is, how to get in, and what the topics are called."""

import ssl
from typing import Annotated, Any, Literal

import msgspec

from unskew.schemas.errors import UnskewError
from unskew.schemas.events import FEEDBACK
from unskew.schemas.settings.section import Section, optional_keys

TopicName = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9._-]{1,200}$")]


class Topics(optional_keys("Inputs", dict.fromkeys((*FEEDBACK, "erasures", "items"), TopicName)), frozen=True):  # type: ignore[call-arg, misc]
    """The public topics. One that is not named here is called `<name>.<its key>`, with a hyphen in `dead-letters`."""

    labels: TopicName | None = None
    scores: TopicName | None = None
    biases: TopicName | None = None
    dead_letters: TopicName | None = None


class Security(Section, frozen=True):
    """TLS and SASL, for every client that Unskew opens."""

    tls: bool = False
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    username: str | None = None
    password: str | None = None

    def __post_init__(self) -> None:
        if len({value is None for value in (self.sasl_mechanism, self.username, self.password)}) > 1:
            raise ValueError("sasl_mechanism, username and password must be set together")
        if not self.tls and (self.ca_file or self.cert_file or self.key_file):
            raise ValueError("ca_file, cert_file and key_file need tls = true")

    def __repr__(self) -> str:
        return f"Security(tls={self.tls}, sasl_mechanism={self.sasl_mechanism!r}, username={self.username!r})"

    def client_options(self) -> dict[str, Any]:
        """Keyword arguments that kafka-python and aiokafka both take."""
        transport = "SSL" if self.tls else "PLAINTEXT"
        options = {"security_protocol": transport, "ssl_context": self._context() if self.tls else None}
        if self.sasl_mechanism is None:
            return options
        return options | {
            "security_protocol": f"SASL_{transport}",
            "sasl_mechanism": self.sasl_mechanism,
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password,
        }

    def _context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file)
        except OSError as error:
            files = ", ".join(filter(None, (self.ca_file, self.cert_file, self.key_file)))
            raise UnskewError(f"cannot load the TLS files under [security] ({files}): {error}") from error
        return context
