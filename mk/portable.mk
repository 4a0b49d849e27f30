# A build to copy to a machine that has only glibc, with the programs that scripts/gpu-check.sh runs.
PORTABLE := $(BUILD)/portable
PORTABLE_LIMIT_MIB := 30
# libmicrohttpd's archive refers to GnuTLS, which needs p11-kit, which has no archive. We serve no
# TLS, so functions that only fail stand in for GnuTLS.
HTTP_ARCHIVE = $(shell $(CC) -print-file-name=libmicrohttpd.a)
GLIBC_LIBS := -ldl -lm -lpthread -pthread
PORTABLE_LIBS = $(filter-out $(GLIBC_LIBS),$(LIBS) \
	$(shell pkg-config --static --libs $(filter-out libmicrohttpd,$(PACKAGES))))

.PHONY: portable

portable: $(addprefix $(PORTABLE)/,memleak-gpu read-outside cuda-driver) ## build for scripts/gpu-check.sh, with only glibc dynamic
	$(Q)test $$(du -sm --apparent-size $(PORTABLE) | cut -f 1) -lt $(PORTABLE_LIMIT_MIB) || \
		{ echo "$(PORTABLE) is not under $(PORTABLE_LIMIT_MIB) MiB" >&2; exit 1; }

$(BUILD)/gen/no_tls.c:
	@mkdir -p $(@D)
	$(Q)nm -u $(HTTP_ARCHIVE) 2>/dev/null | \
		sed -n 's/^ *U \(gnutls_.*\)/int \1(void) { return -1; }/p' | sort -u > $@

$(PORTABLE)/memleak-gpu: $(BUILD)/obj/src/cli/main.o
$(PORTABLE)/read-outside: $(BUILD)/obj/tests/support/read_outside.o
$(PORTABLE)/memleak-gpu $(PORTABLE)/read-outside: $(BUILD)/obj/libmemleak.a $(BUILD)/gen/no_tls.c \
		$(BUILD)/obj/packaging/elfutils_search.o
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $(filter-out %.a,$^) $(filter %.a,$^) -static-libgcc -Wl,--strip-debug \
		-Wl,-Bstatic,--start-group $(PORTABLE_LIBS) -Wl,--end-group,-Bdynamic $(GLIBC_LIBS) -o $@

test-programs: portable
