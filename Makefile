# `make help` lists the targets.
VERSION := 0.1.0
# x86_64 or aarch64. `make ARCH=aarch64` cross-compiles on x86-64, into build/aarch64.
ARCH := $(shell uname -m)
ifeq ($(ARCH),$(shell uname -m))
BUILD ?= build
PKG_CONFIG := pkg-config
else
BUILD ?= build/$(ARCH)
CROSS_ROOT := $(or $(shell scripts/arm64-root.sh build),$(error there is nothing to cross-compile against))
CROSS_LIBRARIES := $(CROSS_ROOT)/usr/lib/$(ARCH)-linux-gnu
CC := $(ARCH)-linux-gnu-gcc
CROSS_FLAGS := --sysroot=$(CROSS_ROOT)
PKG_CONFIG := PKG_CONFIG_SYSROOT_DIR=$(CROSS_ROOT) \
	PKG_CONFIG_LIBDIR=$(CROSS_LIBRARIES)/pkgconfig:$(CROSS_ROOT)/usr/share/pkgconfig pkg-config
endif
PREFIX ?= /usr/local
CLANG ?= clang
BPFTOOL ?= $(firstword $(wildcard /usr/lib/linux-tools/*/bpftool /usr/sbin/bpftool) bpftool)
PYTHON ?= /usr/bin/python3
CFLAGS ?= -O2 -g
Q := $(if $(filter 1,$(V)),,@)
IS_SILENT := $(findstring s,$(firstword -$(MAKEFLAGS)))
say = $(if $(Q),$(if $(IS_SILENT),,@printf '  %-6s %s\n' $(1) $(2)))

PACKAGES := glib-2.0 libbpf libdw libelf zlib json-c libmicrohttpd libprotobuf-c ncursesw
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
PROJECT_CFLAGS := -std=gnu11 -D_GNU_SOURCE -DVERSION='"$(VERSION)"' -pthread $(WARNINGS) \
	$(CROSS_FLAGS) -Isrc -I. -isystem $(BUILD)/gen \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES) 2>/dev/null))
LIBS := $(shell $(PKG_CONFIG) --libs $(PACKAGES) 2>/dev/null) -lcapstone -liberty -ldl -lm -pthread

SOURCES := $(sort $(filter-out src/arch/%,$(wildcard src/*/*.c src/*/*/*.c)) $(wildcard src/arch/$(ARCH)/*.c))
LIBRARY_SOURCES := $(filter-out src/cli/main.c,$(SOURCES))
# Fragments in mk/ add to these: headers that must exist before anything compiles, and
# generated C files that belong in the program.
GENERATED_HEADERS :=
GENERATED_SOURCES :=

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDEXPANSION:
.PHONY: all clean help

all: $(BUILD)/memleak-gpu ## build the program (the default)

# $(call objects,FLAVOUR): the objects of everything but main().
objects = $(patsubst %.c,$(BUILD)/$(1)/%.o,$(LIBRARY_SOURCES) $(GENERATED_SOURCES))

# $(call flavour,NAME,COMPILER,FLAGS): one way to compile the sources, into an archive.
define flavour
$(BUILD)/$(1)/%.o: %.c | $$$$(GENERATED_HEADERS)
	$$(call say,CC,$$@)
	@mkdir -p $$(@D)
	$(Q)$(2) $$(PROJECT_CFLAGS) $$(CPPFLAGS) $(3) -MD -MP -c $$< -o $$@
$(BUILD)/$(1)/libmemleak.a: $$$$(call objects,$(1))
	$(Q)rm -f $$@ && $(AR) rcsT $$@ $$^
endef

include $(sort $(wildcard mk/*.mk))
$(eval $(call flavour,obj,$(CC),$(CFLAGS)))

$(BUILD)/memleak-gpu: $(BUILD)/obj/src/cli/main.o $(BUILD)/obj/libmemleak.a
	$(call say,LINK,$@)
	$(Q)$(CC) $(CROSS_FLAGS) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

clean: ## remove everything that was built
	rm -rf $(BUILD)

help: ## list these targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1\t\2/p' Makefile mk/*.mk | sort | expand -t 14

-include $(shell find $(BUILD) -name '*.d' -type f 2>/dev/null)
