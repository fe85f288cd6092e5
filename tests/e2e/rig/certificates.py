"""Certificate authorities for tests."""
import datetime
import ipaddress
import ssl
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils
from cryptography.x509.oid import NameOID

PEM = serialization.Encoding.PEM


@dataclass
class Identity:
    certificate: Path
    key: Path

    def server_context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, self.key)
        return context


def _name(text):
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text[:64])])


def _alternative_name(text):
    try:
        return x509.IPAddress(ipaddress.ip_address(text))
    except ValueError:
        return x509.DNSName(text)


def _suits_wine(pem):
    """Wine 8 drops a root if either half of its signature starts with a zero byte: one in 128."""
    signature = x509.load_pem_x509_certificate(pem.encode()).signature
    return min(utils.decode_dss_signature(signature)).bit_length() > 248


class Authority:
    """A fresh root. `pem` is its certificate."""

    def __init__(self, name="postern test root"):
        self.name = _name(name)
        self.key = ec.generate_private_key(ec.SECP256R1())
        usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        roots = (self._sign(self.name, self.key, (-1, 30),
                            [(x509.BasicConstraints(True, None), True), (usage, True)])
                 for _ in range(20))
        self.pem = next(filter(_suits_wine, roots))

    def _sign(self, subject, key, days, extensions):
        now = datetime.datetime.now(datetime.timezone.utc)
        start, end = (now + datetime.timedelta(days=each) for each in days)
        builder = x509.CertificateBuilder(self.name, subject, key.public_key(),
                                          x509.random_serial_number())
        builder = builder.not_valid_before(start).not_valid_after(end)
        for extension, critical in [
            *extensions,
            (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
            (x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key()), False),
        ]:
            builder = builder.add_extension(extension, critical)
        return builder.sign(self.key, hashes.SHA256()).public_bytes(PEM).decode()

    def issue(self, folder, *names, days=(-1, 30), subject=None):
        """A certificate for a server or client, valid between two days counted from today."""
        key = ec.generate_private_key(ec.SECP256R1())
        alternatives = x509.SubjectAlternativeName(map(_alternative_name, names))
        identity = Identity(Path(folder, f"{names[0]}.pem"), Path(folder, f"{names[0]}.key"))
        identity.certificate.write_text(self._sign(
            _name(names[0]) if subject is None else x509.Name.from_rfc4514_string(subject),
            key, days,
            [(x509.BasicConstraints(False, None), True), (alternatives, False)]))
        identity.key.touch(0o600)
        identity.key.write_bytes(key.private_bytes(PEM, serialization.PrivateFormat.PKCS8,
                                                   serialization.NoEncryption()))
        return identity
