"""`phoenix serve` without its gRPC receiver, which would listen on every interface."""

import sys

from phoenix.server.grpc_server import GrpcServer
from phoenix.server.main import main

if __name__ == "__main__":
    build = GrpcServer.__init__
    GrpcServer.__init__ = lambda *args, **options: build(*args, **options | {"disabled": True})
    sys.argv[1:] = ["serve"]
    main()
