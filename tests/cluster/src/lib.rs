//! A real local Kubernetes cluster.
