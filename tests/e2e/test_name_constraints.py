"""An authority's name constraints: the shipped agent's verdict on what nginx presents, beside openssl's."""

import re

import pytest
from certificates import Authority, alternative_name, make
from harness import AGENT, SANITIZED, eventually, run
from peers import Nginx, has_ipv6

LOOPBACK = "IP:127.0.0.0/255.0.0.0"
NOT_PERMITTED = 'for {}, which the name constraints of "Limited" do not permit'
EXCLUDED = 'for {}, which the name constraints of "Limited" exclude'
# The constraints, the server's names with the URL's host first, and the refusal.
CASES = {
    "name": ("permitted;DNS:example.org,permitted;DNS:LOCALHOST", ["localhost", "a.b.Example.org", "*.example.org"], None),
    "other-name": ("permitted;DNS:example.org", ["localhost"], NOT_PERMITTED.format("the name localhost")),
    "part-of-a-label": ("permitted;DNS:host", ["localhost"], NOT_PERMITTED.format("the name localhost")),
    "second-name": ("permitted;DNS:localhost", ["localhost", "bank.test"], NOT_PERMITTED.format("the name bank.test")),
    "leading-dot": ("permitted;DNS:.example.org", ["127.0.0.1", "a.example.org"], None),
    "leading-dot-itself": ("permitted;DNS:.localhost", ["localhost"], NOT_PERMITTED.format("the name localhost")),
    "excluded-name": ("permitted;DNS:localhost,excluded;DNS:a.localhost", ["localhost", "b.a.localhost"],
                      EXCLUDED.format("the name b.a.localhost")),
    "others-excluded": ("excluded;DNS:example.org,excluded;IP:10.0.0.0/255.0.0.0", ["localhost", "127.0.0.1"], None),
    "address": (f"permitted;{LOOPBACK}", ["127.0.0.1", "localhost"], None),
    "other-address": ("permitted;IP:127.0.0.2/255.255.255.254", ["127.0.0.1"], NOT_PERMITTED.format("127.0.0.1")),
    "excluded-address": ("excluded;IP:0.0.0.0/0.0.0.0", ["localhost", "10.1.2.3"], EXCLUDED.format("10.1.2.3")),
    "ipv6": ("permitted;IP:::/ffff::", ["::1"], None),
    "other-family": (f"permitted;{LOOPBACK}", ["127.0.0.1", "fd00::1"], NOT_PERMITTED.format("fd00::1")),
    "unused-forms": ("permitted;email:example.org,permitted;URI:.example.org", ["localhost"], None),
}


@pytest.fixture(scope="module")
def collector(shared_lab):
    return shared_lab.collector("constrained")


def limited(lab, constraints, parent=None):
    return Authority(lab.folder, "Limited", parent, f"nameConstraints={constraints}")


def refusal(lab, collector, root, identity, host="localhost", *flags, protocol="TLSv1.3", program=AGENT):
    """The agent's reason, or None once a batch has passed."""
    nginx = Nginx(lab, collector, identity, protocol)
    url = f"https://[{host}]:{nginx.port}" if ":" in host else f"https://{host}:{nginx.port}"
    agent = lab.agent("--collector", url, "--ca", root.cert, "--interval", "100ms", "--unwind", "fp", *flags, program=program)
    eventually(lambda: nginx.requests() or re.search(r"cannot deliver.*\n", agent.log))
    agent.process.kill()
    return None if nginx.requests() else re.search(r"cannot deliver batches: (.*)", agent.log)[1]


def openssl_accepts(root, identity, host="localhost"):
    check = "-verify_ip" if alternative_name(host).startswith("IP:") else "-verify_hostname"
    return not run("openssl", "verify", "-no-CApath", "-no-CAstore", "-CAfile", root.cert, "-untrusted", identity.cert, check, host,
                   identity.cert, status=None).returncode


def assert_verdict(lab, collector, root, identity, expected, host="localhost", **options):
    assert openssl_accepts(root, identity, host) == (not expected)
    reason = refusal(lab, collector, root, identity, host, **options)
    assert expected in str(reason) if expected else reason is None


@pytest.mark.parametrize("case", CASES)
def test_names_and_addresses_are_judged_as_openssl_judges_them(lab, collector, case):
    constraints, names, expected = CASES[case]
    if ":" in names[0] and not has_ipv6():
        pytest.skip("this machine has no IPv6")
    root = limited(lab, f"critical,{constraints}")
    assert_verdict(lab, collector, root, root.issue(*names, common_name="Collector"), expected, names[0])


@pytest.mark.parametrize("case", ["name", "other-name"])
@pytest.mark.parametrize("holder, critical, protocol", [
    ("root", "", "TLSv1.3"), ("intermediate", "", "TLSv1.3"), ("intermediate", "critical,", "TLSv1.3"), ("intermediate", "critical,", "TLSv1.2"),
])
def test_constraints_hold_at_any_height_critical_or_not(lab, collector, holder, critical, protocol, case):
    constraints, names, expected = CASES[case]
    root = limited(lab, critical + constraints) if holder == "root" else Authority(lab.folder)
    above = root if holder == "root" else limited(lab, critical + constraints, root)
    issuer = Authority(lab.folder, "Issuer", above, "nameConstraints=permitted;DNS:localhost,permitted;DNS:org")
    assert_verdict(lab, collector, root, issuer.issue(*names), expected, protocol=protocol)


def test_an_intermediates_own_names_are_constrained_too(lab, collector):
    root = limited(lab, "critical,permitted;DNS:localhost")
    identity = Authority(lab.folder, "Issuer", root, "subjectAltName=DNS:bank.test").issue("localhost")
    assert_verdict(lab, collector, root, identity, NOT_PERMITTED.format("the name bank.test"), program=SANITIZED / "perfmote")


@pytest.mark.parametrize("constraints, organisation, expected", [
    ("permitted;dirName:fleet", "FLEET", None),
    ("permitted;dirName:fleet", "Fleets", NOT_PERMITTED.format("a subject or directory name")),
    ("excluded;dirName:fleet", "Fleet", EXCLUDED.format("a subject or directory name")),
])
def test_a_subject_is_held_to_directory_constraints(lab, collector, constraints, organisation, expected):
    root = limited(lab, f"critical,{constraints}")
    assert_verdict(lab, collector, root, root.issue("localhost", organisation=organisation), expected)


@pytest.mark.parametrize("constraints, expected", [
    ("DER:3009a00730058203616263ff", "malformed"),  # a byte after its end
    ("DER:3012a010300e82096c6f63616c686f7374810101", "malformed"),  # localhost, with a maximum
    ("permitted;URI:.example.org", "limit in a way that the agent cannot check"),
])
def test_constraints_that_cannot_be_enforced_are_a_refusal(lab, collector, constraints, expected):
    root = limited(lab, f"critical,{constraints}")
    assert_verdict(lab, collector, root, root.issue("localhost", "URI:https://bank.test"), expected)


@pytest.mark.parametrize("host, constraints, extension", [
    ("localhost", "excluded;DNS:localhost", "extendedKeyUsage=serverAuth"),
    ("127.0.0.1", f"excluded;{LOOPBACK}", "subjectAltName=DNS:127.0.0.1"),
], ids=["common-name", "address-as-a-name"])
def test_the_host_is_constrained_however_the_certificate_comes_to_be_for_it(lab, collector, host, constraints, extension):
    root = limited(lab, constraints)
    assert f'{host}, which the name constraints of "Limited" exclude' in refusal(lab, collector, root, make(lab.folder, host, root.own, extension), host)


def test_a_boxs_own_chain_may_have_critical_constraints(lab, collector):
    root = Authority(lab.folder)
    own = limited(lab, "critical,permitted;DNS:box", root).issue("box")
    assert refusal(lab, collector, root, root.issue("localhost"), "localhost", *own.flags) is None
