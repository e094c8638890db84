"""usage: churn.py LIBRARY ROUNDS

Threads start, recurse, make code and end as fast as they can, while LIBRARY reads their stacks.
"""

import ctypes
import itertools
import sys
import threading


def recurse(depth):
    if depth % 7 == 3:
        return sum(recurse(depth - 1) for _ in (1,))
    return recurse(depth - 1) if depth else 0


def work(number):
    recurse(number % 300)
    secret = f"secret {number}" * 3
    exec(compile("recurse(9)" + "\n" * (number % 50), f"made-{number}.py", "exec"))
    return secret


def start_threads():
    for number in itertools.count():
        thread = threading.Thread(target=work, args=(number,), daemon=True)
        thread.start()
        work(number)
        thread.join()


sys.setswitchinterval(1e-5)
for _ in range(2):
    threading.Thread(target=start_threads, daemon=True).start()
sys.exit(ctypes.CDLL(sys.argv[1]).read_stacks(int(sys.argv[2])))
