import os

# Otherwise gRPC stops and starts its threads around each program that a test runs.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
