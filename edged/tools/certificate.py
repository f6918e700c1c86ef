"""A self-signed certificate for the web page."""

import ipaddress
import socket
from datetime import datetime, timedelta, timezone

import psutil

VALID_DAYS = 825  # the most that Apple's devices let their owners trust


def self_signed() -> tuple[str, str]:
    """The certificate and its key, as PEM. It names this machine and its addresses."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.x509.oid import ExtendedKeyUsageOID

    host = socket.gethostname().encode("ascii", "ignore").decode().lower() or "edged"
    names = dict.fromkeys([host, f"{host.partition('.')[0]}.local", "localhost"])
    own = [each for listed in psutil.net_if_addrs().values() for each in listed]
    addresses = [
        ipaddress.ip_address(each.address) for each in own if each.family == socket.AF_INET
    ]
    alternatives = [*map(x509.DNSName, names), *map(x509.IPAddress, addresses)]
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"edged on {host}"[:64])])
    start = datetime.now(timezone.utc) - timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(start + timedelta(days=VALID_DAYS))
        .add_extension(x509.SubjectAlternativeName(alternatives), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    private = key.private_bytes(pem, form, serialization.NoEncryption())
    return certificate.public_bytes(pem).decode().strip(), private.decode().strip()
