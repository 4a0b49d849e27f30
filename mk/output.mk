# The pprof messages, and the report page's own files as C initialisers.
PROTOC_C ?= $(if $(shell command -v protoc),protoc,protoc-c)
PAGE := src/output/page
PAGE_SCRIPTS := $(addprefix $(PAGE)/,common.js findings.js timeline.js tables.js picked_times.js ranks.js owners.js segments.js peaks.js flame.js live.js main.js)
PAGE_PARTS := $(addprefix $(BUILD)/gen/page_,html.inc css.inc js.inc)

GENERATED_HEADERS += $(BUILD)/gen/pprof.pb-c.h $(PAGE_PARTS)
GENERATED_SOURCES += $(BUILD)/gen/pprof.pb-c.c

$(BUILD)/gen/%.pb-c.c $(BUILD)/gen/%.pb-c.h: src/output/%.proto
	$(call say,PROTO,$<)
	@mkdir -p $(@D)
	$(Q)$(PROTOC_C) --proto_path=$(<D) --c_out=$(@D) $<

$(BUILD)/gen/page_html.inc: $(PAGE)/page.html
$(BUILD)/gen/page_css.inc: $(PAGE)/page.css
$(BUILD)/gen/page_js.inc: $(PAGE_SCRIPTS)
$(PAGE_PARTS):
	$(call say,EMBED,$@)
	@mkdir -p $(@D)
	$(Q)od -An -v -tx1 $^ | sed "s/ \(..\)/'\\\\x\1',/g" > $@
