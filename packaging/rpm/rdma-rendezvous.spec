# For RHEL 9 with EPEL and CRB. It has been built, and checked with rpmlint, on Debian only:
# it has NOT been installed on a real RHEL. It uses none of Red Hat's own macros for that reason.

# RHEL 9's default Python is too old for the module.
%{!?python_version: %global python_version 3.11}
%{!?python_dir: %global python_dir %{_prefix}/lib/python%{python_version}/site-packages}
%global units rdma-rendezvousd.socket rdma-rendezvousd.service
%global manual %{_datadir}/doc/%{name}

Name:           rdma-rendezvous
Version:        1.2.0
Release:        1%{?dist}
Summary:        Endpoint exchange for RDMA programs
Group:          System Environment/Daemons
# The others are those of code that is compiled in. See NOTICES.
License:        Apache-2.0 AND MIT AND BSD-3-Clause AND Linux-OpenIB
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  cmake >= 3.22
BuildRequires:  gcc-c++ >= 11
BuildRequires:  ninja-build
BuildRequires:  cli11-devel
BuildRequires:  fmt-devel
BuildRequires:  libuv-devel
BuildRequires:  openssl-devel >= 3
# With a release before 4, run --pmix is left out.
BuildRequires:  pmix-devel
BuildRequires:  rapidjson-devel
BuildRequires:  rdma-core-devel
Requires:       %{name}-tools%{?_isa} = %{version}-%{release}
Requires:       systemd
Requires:       util-linux

%description
Before two RDMA queue pairs can talk, each needs the other's endpoint. A
program hands its endpoint to the daemon on its host, and gets back those of
all the ranks in its job. This package runs the daemon under systemd.

These packages have not been installed on a real RHEL.

%package tools
Summary:        The command and the daemon of rdma-rendezvous
Group:          Applications/System
Requires:       %{name}-libs%{?_isa} = %{version}-%{release}
Recommends:     pmix

%description tools
The command exchanges endpoints from a shell, launches ranks, shows jobs and
checks a fabric. This package starts no service.

%package libs
Summary:        The libraries of rdma-rendezvous
Group:          System Environment/Libraries

%description libs
One library has exchanges, barriers and stores. The other connects queue pairs.

%package devel
Summary:        The headers of rdma-rendezvous
Group:          Development/Libraries
Requires:       %{name}-libs%{?_isa} = %{version}-%{release}
Provides:       %{name}-static = %{version}-%{release}

%description devel
The C and C++ headers, the static libraries, and the files for CMake and
pkg-config.

%package -n python3-%{name}
Summary:        The Python module of rdma-rendezvous
Group:          Development/Libraries
Requires:       %{name}-libs%{?_isa} = %{version}-%{release}
Requires:       python(abi) = %{python_version}

%description -n python3-%{name}
Exchanges, barriers and stores for Python programs.

%prep
%setup -q

%build
%set_build_flags
cmake -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=None -DRDZV_TESTS=OFF \
  -DCMAKE_SKIP_INSTALL_RPATH=ON -DCMAKE_INSTALL_PREFIX=%{_prefix} \
  -DCMAKE_INSTALL_LIBDIR=%{_lib} -DRDZV_PYTHON_DIR=%{python_dir}
cmake --build build %{?_smp_mflags}

%install
DESTDIR=%{buildroot} cmake --install build
gzip -9n %{buildroot}%{_mandir}/man?/*
install -D -m 644 -t %{buildroot}%{_sysconfdir}/%{name} packaging/rdma-rendezvous.conf

%post
if [ "$1" -eq 1 ]; then
  systemctl --no-reload preset %{units} || :
fi

# After an upgrade, the old daemon runs on until it has no job. The reload has the new program
# check the configuration first.
%posttrans
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || :
  if systemctl --quiet is-active rdma-rendezvousd.service; then
    systemctl reload rdma-rendezvousd.service &&
      systemctl restart rdma-rendezvousd-upgrade.service ||
      echo "rdma-rendezvous: the old daemon runs on. See journalctl -u rdma-rendezvousd" >&2
  fi
fi

%preun
if [ "$1" -eq 0 ]; then
  systemctl --no-reload disable rdma-rendezvous-metrics.timer %{units} || :
  if [ -d /run/systemd/system ]; then
    systemctl stop rdma-rendezvous-metrics.timer rdma-rendezvousd-upgrade.service %{units} || :
  fi
fi

%postun
if [ "$1" -eq 0 ]; then
  # systemd keeps the daemon's runtime folder when it stops, for the journal.
  rm -rf /run/rdma-rendezvousd /run/private/rdma-rendezvousd
  if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
  fi
fi

%post libs -p /sbin/ldconfig

%postun libs -p /sbin/ldconfig

%files
%dir %{_sysconfdir}/%{name}
%config(noreplace) %{_sysconfdir}/%{name}/rdma-rendezvous.conf
%ghost %dir %attr(755,root,root) /run/%{name}
%ghost %attr(644,root,root) /run/%{name}/socket
%{_prefix}/lib/systemd/system/rdma-rendezvous*
%{_libexecdir}/%{name}/
%{_datadir}/%{name}/
%doc %{manual}/*.md
%doc %{manual}/*/

%files tools
%{_bindir}/rdma-rendezvous
%{_bindir}/rdma-rendezvousd
%{_datadir}/bash-completion/completions/*
%{_mandir}/man?/*

%files libs
%dir %{manual}
%license %{manual}/LICENSE
%license %{manual}/NOTICES
%{_libdir}/lib%{name}*.so.1
%attr(755,root,root) %{_libdir}/lib%{name}*.so.1.*

%files devel
%{_includedir}/rdma_rendezvous/
%{_libdir}/cmake/%{name}/
%{_libdir}/lib%{name}*.a
%{_libdir}/lib%{name}*.so
%{_libdir}/pkgconfig/%{name}*.pc

%files -n python3-%{name}
%{python_dir}/rdma_rendezvous/
%{python_dir}/rdma_rendezvous.dist-info/

%changelog
* Fri Jan 01 2027 the rdma-rendezvous authors - 1.2.0-1
- The manual has the release notes.
