BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system

# SOURCE:DESTINATION of each installed file but the program.
INSTALLED_DATA = packaging/memleak-gpu.1:$(DATADIR)/man/man1/memleak-gpu.1 \
	packaging/memleak-gpu.bash:$(DATADIR)/bash-completion/completions/memleak-gpu \
	packaging/memleak-gpu.service:$(UNITDIR)/memleak-gpu.service \
	$(foreach file,$(wildcard README.md docs/*.md docs/*.png packaging/*.yml packaging/*.yaml packaging/*.json), \
		$(file):$(DATADIR)/doc/memleak-gpu/$(file))

.PHONY: install uninstall deb

install: all ## install under PREFIX (/usr/local), staged in DESTDIR
	$(call say,COPY,"$(DESTDIR)$(BINDIR)/memleak-gpu")
	$(Q)install -D -m 755 $(BUILD)/memleak-gpu "$(DESTDIR)$(BINDIR)/memleak-gpu"
	$(Q)for pair in $(INSTALLED_DATA); do \
		install -D -m 644 "$${pair%%:*}" "$(DESTDIR)$${pair#*:}" || exit; done
	$(Q)sed -i -e '/^# Without a folder/d' -e 's|^ExecStart=memleak-gpu|ExecStart=$(BINDIR)/memleak-gpu|' \
		"$(DESTDIR)$(UNITDIR)/memleak-gpu.service"

uninstall: ## remove what install put there
	$(Q)rm -f "$(DESTDIR)$(BINDIR)/memleak-gpu"
	$(Q)for pair in $(INSTALLED_DATA); do rm -f "$(DESTDIR)$${pair#*:}"; done
	$(Q)rm -rf "$(DESTDIR)$(DATADIR)/doc/memleak-gpu"

deb: all ## build a Debian package for this distribution, in build/
	$(Q)rm -rf $(BUILD)/deb
	$(Q)$(MAKE) --no-print-directory install DESTDIR="$(abspath $(BUILD))/deb/root" PREFIX=/usr
	$(Q)scripts/pack-deb.sh $(BUILD)/deb $(VERSION) $(BUILD)
