# A port that no socket of this node has. It is below those that the kernel hands out, and below torchrun's own.
export PERFSWEEP_PORT=$((20000 + RANDOM % 9000))
while printf -v _perfsweep_port %04X "$PERFSWEEP_PORT" && grep -qs ":$_perfsweep_port " /proc/net/tcp /proc/net/tcp6; do
  PERFSWEEP_PORT=$((PERFSWEEP_PORT + 1))
done
