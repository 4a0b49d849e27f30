# Bash completion for memleak-gpu.
# shellcheck shell=bash

_memleak_gpu_offer() {
	mapfile -t COMPREPLY < <(compgen "$@")
}

_memleak_gpu_options() {
	local common="--pid --verbose --help --version"
	local showing="$common --cgroup --container --no-children --layers --min-size --max-size
		--top --older --by --sort --peak --combined-only --format --json --output --force"
	local watching="--show-allocs --alert --command --all --sample-rate --max-overhead --exact
		--max-blocks --obj --symbols-prefix --own --no-holders --no-census --trace --record
		--listen --token-file --standby --no-probes --brief"

	case $1 in
	doctor) echo "$common" ;;
	census) echo "$common --cgroup --container --all --no-children --top --format --json --output
		--record --force --own" ;;
	top) echo "$common --cgroup --container --all --no-children --layers --max-overhead --exact
		--standby --no-probes --own --no-holders --top --at" ;;
	diff) echo "$showing --at" ;;
	report) echo "$showing --show-allocs --alert --fail-on-leak --at --rejudge --brief" ;;
	check) echo "$showing $watching --warmup --tolerate --max-peak --max-gpu-peak" ;;
	*) echo "$showing $watching --fail-on-leak" ;;
	esac
}

_memleak_gpu() {
	local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} command="" i

	# Bash splits --by=line into three words.
	if [[ $word == = ]]; then
		word=""
	elif [[ $before == = ]]; then
		before=${COMP_WORDS[COMP_CWORD - 2]}
	fi
	COMPREPLY=()
	for ((i = 1; i < COMP_CWORD; i++)); do
		case ${COMP_WORDS[i]} in
		census | check | top | report | diff | doctor) command=${command:-${COMP_WORDS[i]}} ;;
		--)
			if ((i + 1 == COMP_CWORD)); then
				_memleak_gpu_offer -c -- "$word"
			fi
			return 0
			;;
		esac
	done

	# Where nothing is offered, the shell falls back to file names.
	case $before in
	-p | --pid)
		_memleak_gpu_offer -P "${word%"${word##*,}"}" -W "$(cd /proc && echo [0-9]*)" -- "${word##*,}"
		;;
	-c | --command) _memleak_gpu_offer -c -- "$word" ;;
	--by) _memleak_gpu_offer -W "stack line function process cgroup" -- "$word" ;;
	--sort) _memleak_gpu_offer -W "size count growth" -- "$word" ;;
	--format) _memleak_gpu_offer -W "text json html pprof folded bcc torch-snapshot" -- "$word" ;;
	--at) _memleak_gpu_offer -W "first last" -- "$word" ;;
	--layers)
		_memleak_gpu_offer -P "${word%"${word##*,}"}" -W "heap mmap pages gpu pinned tensor kernel" -- "${word##*,}"
		;;
	--cgroup | --output | --record | --token-file | --own | -O | --obj) ;;
	*)
		if [[ $word == -* ]]; then
			_memleak_gpu_offer -W "$(_memleak_gpu_options "$command")" -- "$word"
		elif ((COMP_CWORD == 1)); then
			_memleak_gpu_offer -W "census check top report diff doctor" -- "$word"
		fi
		;;
	esac
	return 0
}

complete -o default -F _memleak_gpu memleak-gpu
