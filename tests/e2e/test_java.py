"""Java, which has a trust store of its own, and inspected hosts."""
import functools
import shutil
from pathlib import Path

import pytest

from rig import SCRATCH, Authority, processes, write

pytestmark = pytest.mark.tls

VALUE = "a-real-value"
QUICK = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
FETCH = """
import java.net.*;
import java.net.http.*;
import javax.net.ssl.*;
public class Fetch {
    public static void main(String[] urls) throws Exception {
        var factory = TrustManagerFactory.getInstance("PKIX");
        factory.init((java.security.KeyStore) null);
        System.out.println(
            ((X509TrustManager) factory.getTrustManagers()[0]).getAcceptedIssuers().length);
        var builder = HttpClient.newBuilder();
        if (urls.length > 0) {
            var proxy = URI.create(System.getenv("https_proxy"));
            builder.proxy(ProxySelector.of(new InetSocketAddress("127.0.0.1", proxy.getPort())));
        }
        for (var url : urls) {
            var request = HttpRequest.newBuilder(URI.create(url))
                .header("Authorization", System.getenv("TOKEN")).build();
            var response = builder.build().send(request, HttpResponse.BodyHandlers.ofString());
            System.out.print(response.version() + " " + response.body());
        }
        System.exit(0);
    }
}
"""
JDK = Path(shutil.which("java") or "/usr/bin/java").resolve().parents[1]


@functools.cache
def compiled():
    source = write(SCRATCH / "Fetch.java", FETCH)
    processes.run(["javac", *(f"-J{each}" for each in QUICK), "--release", "11", source]).ok()
    return source.with_suffix(".class").read_bytes()


@pytest.fixture
def fetch(postern, workspace):
    """Runs the program inside, and returns how many roots it trusts and the result."""
    write(workspace / "Fetch.class", compiled())
    postern.env["TOKEN"] = VALUE

    def run(*urls, java="java", flags=(), **options):
        result = postern.run("--allow", ".test:*", "--secret", "TOKEN=api.test", *flags, "--", java,
                             *QUICK, "Fetch", *urls, **options)
        return int(result.ok().split()[0]), result
    return run


def make_store(postern, path, pem, kind, *options):
    postern.outside("keytool", *(f"-J{each}" for each in [*QUICK, *options]), "-importcert",
                    "-noprompt", "-alias", "private", "-keystore", path, "-storetype", kind,
                    "-storepass", "my-password", input=pem).ok()
    return path


def test_java_trusts_the_authority_beside_its_own_roots(postern, host, fetch, isolation):
    before = int.from_bytes((JDK / "lib/security/cacerts").read_bytes()[8:12], "big")
    count, result = fetch("https://api.test/")
    assert count == before + 1 and result.stdout.endswith("HTTP_2 hello from api.test\n")
    assert host.requests[0].headers["Authorization"] == VALUE
    assert ("JAVA_TOOL_OPTIONS" in result.stderr) == (isolation == "fallback")


def test_a_jdk_keeps_the_private_roots_in_its_own_store(postern, host, scratch, fetch, isolation):
    jdk = scratch / "jdk"
    # Java finds its home from where its program and its virtual machine really are.
    shutil.copytree(JDK, jdk, ignore_dangling_symlinks=True, copy_function=lambda old, new: (
        shutil.copy(old, new) if Path(old).name in ("java", "libjli.so", "libjvm.so")
        else Path(new).symlink_to(old)))
    (jdk / "lib/security/cacerts").unlink()
    private = Authority("private root")
    make_store(postern, jdk / "lib/security/cacerts", private.pem, "PKCS12",
               "-Dkeystore.pkcs12.certProtectionAlgorithm=NONE",
               "-Dkeystore.pkcs12.macAlgorithm=NONE")
    port = host.serve(host.site, tls=private.issue(scratch, "corp.test").server_context())
    _, result = fetch("https://api.test/", f"https://corp.test:{port}/", java=jdk / "bin/java",
                      env={"JAVA_HOME": jdk})
    assert result.stdout.count("hello") == 2


@pytest.mark.parametrize("kind, count", [("JKS", 2), ("PKCS12", 1)])
def test_a_store_of_the_users_is_added_to_or_else_left_in_use(postern, host, scratch, fetch, kind,
                                                              count):
    store = make_store(postern, scratch / "store", host.ca.pem, kind)
    options = f"-Djavax.net.ssl.trustStore={store} -Djavax.net.ssl.trustStorePassword=my-password"
    found, result = fetch(flags=["--env", f"JAVA_TOOL_OPTIONS={options}"])
    assert found == count and ("Java will not trust" in result.stderr) == (count == 1)


def test_a_java_behind_a_script_trusts_it_too(postern, scratch, fetch):
    write(scratch / "shims/java", f'#!/bin/sh\nexec {JDK}/bin/java "$@"\n', 0o755)
    _, result = fetch("https://api.test/", "https://other.test/",
                      env={"PATH": f"{scratch}/shims:/usr/local/sbin:/usr/bin"})
    assert result.stdout.count("hello") == 2


def test_a_hidden_store_is_not_copied_in(postern, scratch, workspace):
    store = make_store(postern, scratch / "store", Authority("a hidden name").pem, "JKS")
    (workspace / "jdk/lib/security").mkdir(parents=True)
    (workspace / "jdk/lib/security/cacerts").symlink_to(store)
    script = 'grep -c "a hidden name" "${JAVA_TOOL_OPTIONS#*=}" || true'
    postern.run_options += ["--secret", "TOKEN=api.test", "--set", "sandbox.isolation=fallback"]
    postern.env.update(TOKEN=VALUE, JAVA_HOME=workspace / "jdk")
    assert postern.sh(script).ok() == "1\n"
    assert postern.sh(script, "--set", f"filesystem.hide={store}").ok() == "0\n"
