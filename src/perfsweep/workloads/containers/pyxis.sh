
# pyxis starts a container by srun's own options.
with_pyxis() {
  options=("--container-workdir=$workdir" "${options[@]}")
  keep_in_pyxis
  options=("--container-image=$image" "--container-mounts=$mounts" "${options[@]}")
}
