/*
 * All ncurses calls of `top`, and the guardian: a child process that restores the terminal if we
 * die without doing so.
 */
#include "top/terminal.h"

#include <curses.h>
#include <fcntl.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <termios.h>

#include "base/async_writer.h"
#include "base/log.h"
#include "output/text_line_writer.h"

#define ESCAPE_DELAY_MS 25
#define FIRST_COLOUR_CODE 30
#define MAX_MESSAGE_BYTES (64 * KIB)

struct terminal {
	SCREEN *screen;
	int messages_fd, stderr_fd;
	/* If this descriptor closes with nothing written, the guardian restores the terminal. */
	int guardian_fd;
	pid_t guardian;
};

static G_GNUC_NORETURN void guard(int fd, const struct termios *before)
{
	static const char *const resets[] = {"sgr0", "cnorm", "rmkx", "rmcup"};
	struct termios ours, now;
	sigset_t all;
	char byte;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	tcgetattr(STDOUT_FILENO, &ours);
	if (read(fd, &byte, 1) > 0)
		_exit(0);
	/* Restore the terminal modes only if they are still ours: a shell may have set its own. */
	if (!tcgetattr(STDOUT_FILENO, &now) && now.c_lflag == ours.c_lflag &&
	    now.c_oflag == ours.c_oflag)
		tcsetattr(STDOUT_FILENO, TCSANOW, before);
	for (size_t i = 0; i < G_N_ELEMENTS(resets); i++)
		if (tigetstr(resets[i]))
			putp(tigetstr(resets[i]));
	_exit(fflush(stdout) != 0);
}

static void start_guardian(struct terminal *terminal, const struct termios *before)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return;
	if (!(terminal->guardian = fork())) {
		close(ends[1]);
		guard(ends[0], before);
	}
	close(ends[0]);
	terminal->guardian_fd = ends[1];
}

static void set_modes(void)
{
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, TRUE);
	nodelay(stdscr, TRUE);
	set_escdelay(ESCAPE_DELAY_MS);
	if (*(g_getenv("NO_COLOR") ?: "") || start_color() == ERR)
		return;
	use_default_colors();
	for (short colour = COLOR_RED; colour <= COLOR_CYAN; colour++)
		init_pair(colour, colour, -1);
}

int terminal_open(struct terminal **out)
{
	struct termios before;
	sigset_t resizes;

	if (!isatty(STDIN_FILENO) || tcgetattr(STDOUT_FILENO, &before))
		return log_error(-ENOTTY, "top needs a terminal; for a pipe or a log, use --brief");
	/* Our text is UTF-8 whatever the locale. */
	if (!setlocale(LC_CTYPE, "") || !g_str_equal(nl_langinfo(CODESET), "UTF-8"))
		setlocale(LC_CTYPE, "C.UTF-8");
	sigemptyset(&resizes);
	sigaddset(&resizes, SIGWINCH);
	sigprocmask(SIG_BLOCK, &resizes, NULL);
	SCREEN *screen = newterm(NULL, stdout, stdin);

	if (!screen)
		return log_error(
			-ENOTTY,
			"the terminal type '%s' is unknown on this machine; try TERM=xterm",
			g_getenv("TERM") ?: "");
	struct terminal *terminal = *out = g_new(struct terminal, 1);

	*terminal = (struct terminal){screen, .guardian_fd = -1};
	set_modes();
	start_guardian(terminal, &before);
	terminal->stderr_fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
	terminal->messages_fd = memfd_create("messages", MFD_CLOEXEC);
	dup2(terminal->messages_fd, STDERR_FILENO);
	return 0;
}

static void show_messages(int fd)
{
	g_autoptr(GString) text = g_string_sized_new(MAX_MESSAGE_BYTES);
	off_t size = lseek(fd, 0, SEEK_END);
	ssize_t got =
		pread(fd, text->str, MAX_MESSAGE_BYTES, MAX(size - (off_t)MAX_MESSAGE_BYTES, 0));

	write_whole(STDERR_FILENO, g_string_set_size(text, MAX(got, 0)));
}

void terminal_close(struct terminal *terminal)
{
	if (!terminal)
		return;
	endwin();
	delscreen(terminal->screen);
	if (write(terminal->guardian_fd, "", 1) == 1 && terminal->guardian > 0)
		waitpid(terminal->guardian, NULL, 0);
	dup2(terminal->stderr_fd, STDERR_FILENO);
	show_messages(terminal->messages_fd);
	close_fd(&terminal->guardian_fd);
	close_fd(&terminal->stderr_fd);
	close_fd(&terminal->messages_fd);
	g_free(terminal);
}

void terminal_leave(void)
{
	endwin();
}

void terminal_return(void)
{
	refresh();
}

bool terminal_follow_size(void)
{
	struct winsize size;

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) || !is_term_resized(size.ws_row, size.ws_col))
		return false;
	resizeterm(size.ws_row, size.ws_col);
	clearok(stdscr, TRUE);
	return true;
}

int terminal_read_key(void)
{
	struct pollfd input = {STDIN_FILENO, POLLIN, 0};

	if (poll(&input, 1, 0) > 0 && input.revents & (POLLHUP | POLLERR))
		return KEY_HANGUP;
	int key = getch();

	return key == ERR ? KEY_NONE : key == '\r' || key == KEY_ENTER ? '\n' : key;
}

u32 terminal_rows(void)
{
	return MAX(LINES, 1);
}

u32 terminal_columns(void)
{
	return MAX(COLS, 1);
}

/* Reads one style, such as "\033[0;1;31m", and returns what follows it. */
static const char *take_style(const char *at, attr_t *style)
{
	*style = A_NORMAL;
	for (char *end = (char *)at + 1; *end == '[' || *end == ';'; at = end) {
		long code = strtol(end + 1, &end, 10);

		*style |= code == 1                  ? A_BOLD
			  : code == 2                ? A_DIM
			  : code > FIRST_COLOUR_CODE ? COLOR_PAIR(code - FIRST_COLOUR_CODE)
						     : A_NORMAL;
	}
	return at + !!*at;
}

void terminal_put(u32 row, const char *text, bool is_chosen)
{
	g_autoptr(GString) line = g_string_new(text);
	attr_t base = is_chosen ? A_REVERSE : A_NORMAL, style = A_NORMAL;

	screen_cut(line, terminal_columns());
	attrset(base);
	if (mvhline((int)row, 0, ' ' | base, COLS) == ERR)
		return;
	for (const char *at = line->str; *at;) {
		size_t length = strcspn(at, "\033");

		attrset(base | style);
		if (length)
			addnstr(at, (int)length);
		at = at[length] ? take_style(at + length, &style) : at + length;
	}
	attrset(A_NORMAL);
}

void terminal_clear(void)
{
	erase();
}

void terminal_show(void)
{
	refresh();
}
