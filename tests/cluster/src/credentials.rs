//! The cluster's certificates, keys and kubeconfigs.

use std::{
    fs::{self, File},
    io::Read,
    path::Path,
};

use anyhow::Result;
use k8s_openapi::ByteString;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose};
use serde_json::{Value, json};

use crate::{Layout, node};

/// A certificate and its key, in PEM.
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Identity {
    pub fn authority(name: &str) -> Result<Self> {
        let (mut params, key) = (CertificateParams::default(), KeyPair::generate()?);
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(Self { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    /// Signs a certificate for `names`. The first is also its common name.
    pub fn issue(&self, names: &[&str]) -> Result<Self> {
        let issuer = Issuer::from_ca_cert_pem(&self.certificate, KeyPair::from_pem(&self.key)?)?;
        let mut params = CertificateParams::new(names.iter().map(ToString::to_string).collect::<Vec<_>>())?;
        params.distinguished_name.push(DnType::CommonName, names.first().copied().unwrap_or_default());
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok(Self { certificate: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
    }

    /// A Secret of type `kubernetes.io/tls`.
    pub fn secret(&self, name: &str) -> Value {
        json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "type": "kubernetes.io/tls",
            "stringData": {"tls.crt": self.certificate, "tls.key": self.key},
        })
    }

    fn save(&self, dir: &Path, name: &str) -> Result<()> {
        fs::write(dir.join(format!("{name}.crt")), &self.certificate)?;
        Ok(fs::write(dir.join(format!("{name}.key")), &self.key)?)
    }
}

impl Layout {
    /// The authority behind the API server's certificate, and those of the tests.
    pub fn authority(&self) -> Result<Identity> {
        let read = |name| fs::read_to_string(self.dir.join(name));
        Ok(Identity { certificate: read("ca.crt")?, key: read("ca.key")? })
    }

    /// Writes a kubeconfig that presents `token` to `server`, which is by default the API server itself.
    pub fn write_kubeconfig(&self, file: &Path, server: Option<&str>, token: &str) -> Result<()> {
        let server = server.map_or_else(|| format!("https://127.0.0.1:{}", self.api_port), str::to_owned);
        let authority = ByteString(self.authority()?.certificate.into());
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "local",
            "clusters": [{"name": "local", "cluster": {"server": server, "certificate-authority-data": authority}}],
            "users": [{"name": "local", "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local"}}],
        });
        Ok(fs::write(file, config.to_string())?)
    }
}

pub fn create(layout: &Layout) -> Result<()> {
    let dir = &layout.dir;
    let authority = Identity::authority("stadion-cluster")?;
    authority.save(dir, "ca")?;
    authority
        .issue(&["kubernetes.default.svc", "127.0.0.1", node::IP, node::API_SERVICE_IP])?
        .save(dir, "apiserver")?;

    let front_proxy_authority = Identity::authority("front-proxy-ca")?;
    front_proxy_authority.save(dir, "front-proxy-ca")?;
    front_proxy_authority.issue(&["front-proxy"])?.save(dir, "front-proxy")?;

    let token_signer = KeyPair::generate()?;
    fs::write(dir.join("accounts.key"), token_signer.serialize_pem())?;
    fs::write(dir.join("accounts.pub"), token_signer.public_key_pem())?;

    let mut random = [0; 16];
    File::open("/dev/urandom")?.read_exact(&mut random)?;
    let token = format!("{:032x}", u128::from_ne_bytes(random));
    fs::write(dir.join("tokens.csv"), format!("{token},admin,admin,system:masters\n"))?;
    let from_host = format!("https://127.0.0.1:{}", layout.host_api_port);
    layout.write_kubeconfig(&layout.host_kubeconfig(), Some(&from_host), &token)?;
    layout.write_kubeconfig(&layout.kubeconfig(), None, &token)
}
