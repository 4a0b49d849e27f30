/* Escapes untrusted text, and formats sizes and durations. */
#include "base/text.h"

#include <math.h>

static bool is_printable(gunichar character)
{
	switch (g_unichar_type(character)) {
	case G_UNICODE_CONTROL:
	case G_UNICODE_FORMAT:
	case G_UNICODE_LINE_SEPARATOR:
	case G_UNICODE_PARAGRAPH_SEPARATOR:
		return false;
	default:
		return true;
	}
}

void text_append_printable(GString *out, const char *raw)
{
	while (*raw) {
		gunichar character = g_utf8_get_char_validated(raw, -1);

		if (g_unichar_validate(character) && is_printable(character)) {
			g_string_append_unichar(out, character);
			raw = g_utf8_next_char(raw);
		} else {
			g_string_append_printf(out, "\\x%02x", (u8)*raw++);
		}
	}
}

struct short_text format_size(s64 bytes)
{
	static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
	struct short_text out;
	double value = (double)bytes;
	size_t unit = 0;

	for (; fabs(value) >= 1023.5 && unit + 1 < G_N_ELEMENTS(units); unit++)
		value /= 1024;
	int decimals = !unit || fabs(value) >= 99.95 ? 0 : fabs(value) >= 9.995 ? 1 : 2;

	g_snprintf(out.text, sizeof(out.text), "%.*f %s", decimals, value, units[unit]);
	return out;
}

struct short_text format_duration(double seconds)
{
	struct short_text out;

	if (seconds < 1)
		g_snprintf(out.text, sizeof(out.text), "%.0f ms", seconds * 1000);
	else if (seconds < 120)
		g_snprintf(out.text, sizeof(out.text), "%.0f s", seconds);
	else if (seconds < 2 * 3600)
		g_snprintf(out.text, sizeof(out.text), "%.0f min", seconds / 60);
	else if (seconds < 48 * 3600)
		g_snprintf(out.text, sizeof(out.text), "%.1f h", seconds / 3600);
	else
		g_snprintf(out.text, sizeof(out.text), "%.1f days", seconds / (24 * 3600));
	return out;
}

struct short_text format_rate(double bytes_per_s)
{
	double speed = fabs(bytes_per_s);
	int period_s = speed >= 100 * KIB || speed == 0 ? 1 : speed >= 16 * KIB ? 60 : 3600;
	double bytes = isnan(speed) ? 0 : CLAMP(bytes_per_s * period_s, -9e18, 9e18);
	struct short_text out = format_size((s64)bytes);

	g_strlcat(out.text,
		  period_s == 1    ? "/s"
		  : period_s == 60 ? "/min"
				   : "/h",
		  sizeof(out.text));
	return out;
}
