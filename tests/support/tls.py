"""A TLS port in front of a plain server, whose certificate can be swapped."""

import asyncio
import datetime
import hashlib
import ssl
import tempfile
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support.programs import wait_for

_PEM = serialization.Encoding.PEM


class Certificate:
    """As a camera's is, it is self-signed, expired and nameless, unless it has an `issuer`."""

    def __init__(self, issuer=None, *, authority=False):
        self.key = key = ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name.from_rfc4514_string("O=authority" if authority else "O=camera")
        until = datetime.datetime(2100 if issuer or authority else 2011, 1, 1)
        signer, serial = issuer or self, x509.random_serial_number()
        builder = x509.CertificateBuilder(
            signer.name, self.name, key.public_key(), serial, datetime.datetime(2010, 1, 1), until
        )
        extensions = [x509.SubjectKeyIdentifier.from_public_key(key.public_key())]
        if issuer:
            extensions += [
                x509.SubjectAlternativeName([x509.DNSName("localhost")]),
                x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer.key.public_key()),
            ]
        for extension in extensions:
            builder = builder.add_extension(extension, False)
        if authority:
            builder = builder.add_extension(x509.BasicConstraints(True, None), True)
            builder = builder.add_extension(x509.KeyUsage(*(n == 5 for n in range(9))), True)
        self.pem = builder.sign(signer.key, hashes.SHA256()).public_bytes(_PEM)
        der = ssl.PEM_cert_to_DER_cert(self.pem.decode())
        self.fingerprint = hashlib.sha256(der).digest().hex(":").upper()
        private = key.private_bytes(
            _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "pem").write_bytes(self.pem + private)
            self.context.load_cert_chain(Path(folder, "pem"))
        self.received = b""


@dataclass
class Front:
    """What a client sends is added to `received` of the certificate that it was shown."""

    certificate: Certificate
    port: int = 0


@contextmanager
def tls_front(plain_port, certificate):
    front, stop = Front(certificate), threading.Event()
    shown = {}

    def choose(connection, name, context):
        shown[connection] = front.certificate
        connection.context = front.certificate.context

    async def copy(reader, writer, certificate=None):
        with suppress(OSError):
            while data := await reader.read(65536):
                if certificate:
                    certificate.received += data
                writer.write(data)
                await writer.drain()
        writer.close()

    async def carry(reader, writer):
        certificate = shown[writer.get_extra_info("ssl_object")]
        with suppress(OSError, asyncio.CancelledError):
            plain_reader, plain_writer = await asyncio.open_connection("127.0.0.1", plain_port)
            await asyncio.gather(
                copy(reader, plain_writer, certificate), copy(plain_reader, writer)
            )
        writer.transport.abort()

    async def serve():
        context = Certificate().context
        context.sni_callback = choose
        server = await asyncio.start_server(carry, "127.0.0.1", 0, ssl=context)
        front.port = server.sockets[0].getsockname()[1]
        await asyncio.to_thread(stop.wait)
        server.close()

    thread = threading.Thread(target=asyncio.run, args=(serve(),), daemon=True)
    thread.start()
    try:
        wait_for(lambda: front.port)
        yield front
    finally:
        stop.set()
        thread.join()
