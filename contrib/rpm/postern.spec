# For Fedora, and RHEL 9 with EPEL. contrib/rpm/build-rpm builds it from a checkout.
Name:           postern
Version:        0.1.0
Release:        1%{?dist}
Summary:        Sandbox whose only network route is an allowlisting proxy
# rpm requires the tag, and the project has named no licence.
License:        NOASSERTION
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  gcc
BuildRequires:  make
BuildRequires:  kernel-headers >= 5.14
BuildRequires:  (mbedtls-devel >= 2.28 with mbedtls-devel < 4)
BuildRequires:  pkgconfig(cmocka)
BuildRequires:  pkgconfig(inih)
BuildRequires:  pkgconfig(jansson)
BuildRequires:  pkgconfig(libevent_core) >= 2.1
BuildRequires:  pkgconfig(libevent_pthreads)
BuildRequires:  pkgconfig(libidn2)
BuildRequires:  pkgconfig(libnghttp2) >= 1.43
BuildRequires:  pkgconfig(libpsl)
BuildRequires:  pkgconfig(libseccomp) >= 2.5
Recommends:     ca-certificates

%global units %{_prefix}/lib/systemd

%description
postern confines a command, such as a coding agent, to its workspace and to
the hosts that a policy allows. It logs what was refused, with the line that
would allow it. The proxy can also run alone.

%prep
%autosetup

%build
%configure --docdir=%{_docdir}/%{name}
%make_build

%install
%make_install
install -D -m 644 contrib/systemd/postern-proxy.service -t %{buildroot}%{units}/system
install -D -m 644 contrib/systemd/user/postern-proxy.service -t %{buildroot}%{units}/user
sed -i 's|/usr/local/bin/postern|%{_bindir}/postern|' %{buildroot}%{units}/*/*.service

%check
%make_build check

%files
%{_bindir}/postern
%{_datadir}/postern
%{_datadir}/bash-completion/completions/postern
%{_datadir}/fish/vendor_completions.d/postern.fish
%{_datadir}/zsh/site-functions/_postern
%{_mandir}/man?/postern*
%{units}/system/postern-proxy.service
%{units}/user/postern-proxy.service
%doc %{_docdir}/%{name}
