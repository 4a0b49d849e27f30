"""Answers its first interrupt and carries on, as a REPL does. At the second it saves its work and ends."""
import signal
import time

signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
print("ready", flush=True)
signal.sigwait([signal.SIGINT, signal.SIGTERM])
print("carrying on", flush=True)
signal.sigwait([signal.SIGINT, signal.SIGTERM])
time.sleep(1)
print("saved", flush=True)
