/* Writes JSON values, and the fields of the model's structs. */
#include "output/json.h"

#include "model/device.h"
#include "model/ranks.h"

static void start_value(GString *out, const char *key)
{
	if (out->len && !strchr("{[\n", out->str[out->len - 1]))
		g_string_append_c(out, ',');
	if (key) {
		g_string_append_c(out, '"');
		g_string_append(out, key);
		g_string_append(out, "\":");
	}
}

void json_open(GString *out, const char *key, char bracket)
{
	start_value(out, key);
	g_string_append_c(out, bracket);
}

void json_literal(GString *out, const char *key, const char *literal)
{
	start_value(out, key);
	g_string_append(out, literal);
}

void json_integer(GString *out, const char *key, s64 value)
{
	char digits[24];

	g_snprintf(digits, sizeof(digits), "%" PRId64, value);
	json_literal(out, key, digits);
}

static void append_escaped(GString *out, gunichar character)
{
	if (character > 0xffff) {
		g_string_append_printf(out, "\\u%04x", 0xd800 + ((character - 0x10000) >> 10));
		character = 0xdc00 + (character & 0x3ff);
	}
	g_string_append_printf(out, "\\u%04x", character);
}

/* More is escaped than JSON requires, so that the text is safe in a terminal or a <script>. */
void json_text(GString *out, const char *key, const char *raw)
{
	if (!raw) {
		json_literal(out, key, "null");
		return;
	}
	json_open(out, key, '"');
	while (*raw) {
		gunichar character = g_utf8_get_char_validated(raw, -1);

		if (!g_unichar_validate(character)) {
			append_escaped(out, 0xfffd);
			raw++;
			continue;
		}
		if (character == '"' || character == '\\' ||
		    (character == '/' && out->str[out->len - 1] == '<'))
			g_string_append_c(out, '\\');
		if (g_unichar_isprint(character) && character != 0x2028 && character != 0x2029)
			g_string_append_unichar(out, character);
		else
			append_escaped(out, character);
		raw = g_utf8_next_char(raw);
	}
	g_string_append_c(out, '"');
}

void json_time(GString *out, const char *key, s64 unix_time_ms)
{
	g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(unix_time_ms / 1000);
	g_autofree char *text = time ? g_date_time_format(time, "%Y-%m-%dT%H:%M:%SZ") : NULL;

	json_text(out, key, text);
}

static void json_number(GString *out, const struct field *field, s64 number)
{
	s64 scale = field_scale(field);

	start_value(out, field->name);
	g_string_append_printf(out, "%s%" PRId64 ".%0*" PRId64, number < 0 ? "-" : "",
			       ABS(number) / scale, field->decimals, ABS(number) % scale);
	while (out->str[out->len - 1] == '0' && out->str[out->len - 2] != '.')
		g_string_truncate(out, out->len - 1);
}

static void json_list(GString *out, const char *key, const char *joined)
{
	g_auto(GStrv) items = g_strsplit(joined ?: "", LIST_SEPARATOR, -1);

	json_open(out, key, '[');
	for (char **item = items; *item; item++)
		json_text(out, NULL, *item);
	g_string_append_c(out, ']');
}

static void json_rank_set(GString *out, const char *key, const char *text)
{
	g_autoptr(GArray) numbers = rank_set_parse(text);

	if (!text) {
		json_literal(out, key, "null");
		return;
	}
	json_open(out, key, '[');
	array_for_each(const s32, number, numbers)
		json_integer(out, NULL, *number);
	g_string_append_c(out, ']');
}

void json_device(GString *out, s32 device)
{
	if (device >= 0 && device_ordinal(device) == UNKNOWN)
		json_integer(out, "device", device);
	else
		json_literal(out, "device", "null");
	if (device_ordinal(device) != UNKNOWN)
		json_integer(out, "ordinal", device_ordinal(device));
}

void json_member(GString *out, const struct field *field, const void *item)
{
	if (field->type == FIELD_STRING) {
		(field->is_list       ? json_list
		 : field->is_rank_set ? json_rank_set
				      : json_text)(out, field->name, field_pointer(field, item));
		return;
	}

	s64 number = field_number(field, item);

	if (g_str_equal(field->name, "device")) {
		json_device(out, (s32)number);
	} else if (field_is_unknown(field, item)) {
		json_literal(out, field->name, "null");
	} else if (field->type == FIELD_BOOL) {
		json_literal(out, field->name, number ? "true" : "false");
	} else if (field->type == FIELD_ENUM) {
		json_text(out, field->name, field->names[number]);
	} else if (field->type == FIELD_U64) {
		start_value(out, field->name);
		g_string_append_printf(out, "%" PRIu64, (u64)number);
	} else if (field->decimals) {
		json_number(out, field, number);
	} else {
		json_integer(out, field->name, number);
	}
}

void json_members(GString *out, const struct shape *shape, const void *item)
{
	for (EACH_FIELD(field, shape))
		if (!field->internal && field->type != FIELD_STACK)
			json_member(out, field, item);
}

void json_object_of(GString *out, const char *key, const struct shape *shape, const void *item)
{
	if (!item) {
		json_literal(out, key, "null");
		return;
	}
	json_open(out, key, '{');
	json_members(out, shape, item);
	g_string_append_c(out, '}');
}

GHashTable *json_frame_cache_new(void)
{
	return g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

static const char *frame_text(GHashTable *frame_cache, const struct frame *frame)
{
	char *text = g_hash_table_lookup(frame_cache, frame);

	if (!text) {
		GString *object = g_string_new(NULL);

		json_object_of(object, NULL, &frame_shape, frame);
		text = g_string_free(object, FALSE);
		g_hash_table_insert(frame_cache, (void *)frame, text);
	}
	return text;
}

void json_frame(GString *out, GHashTable *frame_cache, const char *key, const struct frame *frame)
{
	json_literal(out, key, frame ? frame_text(frame_cache, frame) : "null");
}

void json_stack(GString *out, GHashTable *frame_cache, const struct stack *stack)
{
	json_literal(out, "truncated", stack && stack->truncated ? "true" : "false");
	json_open(out, "frames", '[');
	for (u32 i = 0; stack && i < stack->depth; i++)
		json_frame(out, frame_cache, NULL, stack->frames[i]);
	g_string_append_c(out, ']');
}
