"""The probe's thread, started and stopped by several threads at once."""

from support import imports_aiowhy


@imports_aiowhy
def test_stopping_does_not_wait_for_a_thread_that_was_started_since(project):
    script = project.write("""
        import sys, threading
        from aiowhy_probe import ticker
        sys.setswitchinterval(1e-6)
        done = False
        def restart():
            while not done:
                ticker.start(int, int)
        other = threading.Thread(target=restart)
        other.start()
        stopped = 0
        while stopped < 500:
            stopped += ticker.stop()
        done = True
        other.join()
        ticker.stop()
    """)
    result = project.python(script, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
