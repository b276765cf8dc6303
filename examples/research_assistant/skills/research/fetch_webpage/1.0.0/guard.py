"""Which addresses a page may be fetched from."""

import os
import socket
from ipaddress import IPv6Address, ip_address, ip_network

from skillwinnow import SkillError

GLOBAL_UNICAST = ip_network("2000::/3")
NAT64 = ip_network("64:ff9b::/96")
# Internal, though some releases of Python call them global.
ALSO_PRIVATE = [ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32")]


def is_public(address: str) -> bool:
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        embedded_ipv4 = (
            ip_address(ip.packed[-4:]) if ip in NAT64 else ip.ipv4_mapped or ip.sixtofour
        )
        return (
            is_public(str(embedded_ipv4))
            if embedded_ipv4
            else ip.is_global and ip in GLOBAL_UNICAST
        )
    return ip.is_global and not ip.is_multicast and not any(ip in net for net in ALSO_PRIVATE)


def connect(endpoint: tuple[str, int], timeout: float, *_) -> socket.socket:
    """Connect to an address that was checked: a second look-up could give another."""
    host, port = endpoint
    addresses = [info[4][0] for info in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
    # From the environment, so that neither a model nor a page can grant it.
    allowed = f"{host}:{port}" in os.environ.get("RESEARCH_ALLOW", "").split(",")
    if not allowed and not all(map(is_public, addresses)):
        raise SkillError(f"{host}:{port} is a private address, and not in RESEARCH_ALLOW")
    for address in addresses[:-1]:
        try:
            return socket.create_connection((address, port), timeout)
        except OSError:
            continue
    return socket.create_connection((addresses[-1], port), timeout)
