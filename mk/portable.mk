# A build to copy to a machine that has only glibc, with the programs that scripts/gpu-check.sh runs.
PORTABLE := $(BUILD)/portable
PORTABLE_LIMIT_MIB := 30
# libmicrohttpd's archive refers to GnuTLS, which needs p11-kit, which has no archive. We serve no
# TLS, so functions that only fail stand in for GnuTLS.
HTTP_ARCHIVE = $(ARCHIVES)/libmicrohttpd.a
ARCHIVES = $(or $(CROSS_LIBRARIES),$(dir $(shell $(CC) -print-file-name=libmicrohttpd.a)))
GLIBC_LIBS := -ldl -lm -lrt -lpthread -pthread
# The archives of Debian 13 and later call many functions that glibc 2.28 lacks.
OLD_GLIBC = $(if $(shell nm -u $(HTTP_ARCHIVE) $(ARCHIVES)/libelf.a $(ARCHIVES)/libglib-2.0.a 2>/dev/null | \
	grep __isoc23_),,$(shell scripts/old-glibc.sh $(ARCH)))
# $(call against,SYSROOT): the flags that link against that glibc, or against the archives' own.
against = $(if $(1),--sysroot=$(1) -B$(1)/usr/lib64 -L$(1)/lib64 -L$(1)/usr/lib64 -L$(ARCHIVES),$(CROSS_FLAGS) \
	$(info $@ will need this system's glibc. For glibc 2.28, build it on Debian 12 with micromamba installed.))
PORTABLE_LIBS = $(filter-out $(GLIBC_LIBS),$(LIBS) \
	$(shell $(PKG_CONFIG) --static --libs $(filter-out libmicrohttpd,$(PACKAGES))))

.PHONY: portable wheel

portable: $(addprefix $(PORTABLE)/,memleak-gpu read-outside cuda-driver) ## build a program that needs only glibc 2.28
	$(Q)test $$(du -sm --apparent-size $(PORTABLE) | cut -f 1) -lt $(PORTABLE_LIMIT_MIB) || \
		{ echo "$(PORTABLE) is not under $(PORTABLE_LIMIT_MIB) MiB" >&2; exit 1; }

$(BUILD)/gen/no_tls.c:
	@mkdir -p $(@D)
	$(Q)nm -u $(HTTP_ARCHIVE) 2>/dev/null | \
		sed -n 's/^ *U \(gnutls_.*\)/int \1(void) { return -1; }/p' | sort -u > $@

$(PORTABLE)/memleak-gpu: $(BUILD)/obj/src/cli/main.o
$(PORTABLE)/read-outside: $(BUILD)/obj/tests/support/read_outside.o
$(PORTABLE)/memleak-gpu $(PORTABLE)/read-outside: $(BUILD)/obj/libmemleak.a $(BUILD)/gen/no_tls.c \
		$(addprefix $(BUILD)/obj/packaging/,elfutils_search.o newer_glibc.o)
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) $(call against,$(OLD_GLIBC)) $(CFLAGS) $(LDFLAGS) $(filter-out %.a,$^) $(filter %.a,$^) \
		-static-libgcc -Wl,--strip-debug,-Map=$(BUILD)/gen/$(@F).map \
		-Wl,-Bstatic,--start-group $(PORTABLE_LIBS) -Wl,--end-group,-Bdynamic $(GLIBC_LIBS) -o $@

wheel: $(PORTABLE)/memleak-gpu ## pack the portable program as a manylinux_2_28 wheel, in build/
	$(Q)! readelf -V $< | grep -E 'Name: GLIBC_2\.(29|[3-9][0-9])' || \
		{ echo "$< needs those versions of glibc. Build it on Debian 12 with micromamba installed." >&2; exit 1; }
	$(Q)scripts/licenses.sh $(BUILD)/gen/memleak-gpu.map $(PORTABLE)/licenses $(CROSS_ROOT)
	$(Q)test -x $(BUILD)/venv/bin/pip || $(PYTHON) -m venv $(BUILD)/venv
	$(Q)MEMLEAK_WHEEL_FOLDER=$(abspath $(PORTABLE)) MEMLEAK_WHEEL_PLATFORM=manylinux_2_28_$(ARCH) \
		$(BUILD)/venv/bin/pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir $(BUILD) .

test-programs: portable
