"""Short digests that name states and files."""

try:
    from _blake2 import blake2b  # hashlib would load OpenSSL, once per compile
except ImportError:
    from hashlib import blake2b


def digest(text: str) -> str:
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=16).hexdigest()
