# A Homebrew formula that builds the checkout which holds it. contrib/homebrew/install sets it up.
class Postern < Formula
  desc "Run a command with an allowlisting proxy as its only network route"
  head "file://@CHECKOUT@", using: :git, branch: "@BRANCH@"

  depends_on "autoconf" => :build
  depends_on "automake" => :build
  depends_on "pkgconf" => :build
  depends_on "ca-certificates"
  depends_on "inih"
  depends_on "jansson"
  depends_on "libevent"
  depends_on "libidn2"
  depends_on "libnghttp2"
  depends_on "libpsl"
  depends_on macos: :ventura
  depends_on "mbedtls@3" # version 4 lacks calls that postern uses

  def install
    system "autoreconf", "--install"
    system "./configure", "--with-mbedtls=#{Formula["mbedtls@3"].opt_prefix}", *std_configure_args
    system "make", "install"
    bash_completion.install share/"bash-completion/completions/postern"
  end

  def caveats
    <<~EOS
      This build has never been run on a Mac. To test its sandbox on this one:
        postern doctor
    EOS
  end

  # Homebrew's tests run in a sandbox, and macOS allows none inside another. So this starts no proxy.
  test do
    (testpath/".config/postern/postern.ini").write "[network]\nallow = example.com\n"
    ENV.delete "XDG_CONFIG_HOME"
    system bin/"postern", "check", "example.com"
    shell_output("#{bin}/postern check example.org", 1)
  end
end
