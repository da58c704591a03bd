#!/usr/bin/env python3
"""The `ray` command of the test image. It keeps Ray from aiming a socket at a public address to learn its own.

The image turns clusters off, which makes every Ray process skip that. Only `ray start` needs them back on.
"""

import socket
import sys

from ray._private import ray_constants, services
from ray.scripts.scripts import main

ray_constants.ENABLE_RAY_CLUSTER = True
services.node_ip_address_from_perspective = lambda address=None: socket.gethostbyname(socket.gethostname())
sys.exit(main())
