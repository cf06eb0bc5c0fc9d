//! Carries connections from the host's loopback into the cluster's network, over Unix sockets in its folder.

use std::{net::Ipv4Addr, path::Path};

use anyhow::Result;
use tokio::{
    io::{self, AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream, UnixListener, UnixStream},
};

use crate::{Layout, PROXY_HTTP};

const API_SOCKET: &str = "api.sock";
const HTTP_SOCKET: &str = "http.sock";

/// Returns the host's ports for the API server and for Traefik.
pub async fn listen_on_host(dir: &Path) -> Result<(u16, u16)> {
    let listen = async |socket: &str| {
        let (listener, socket) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?, dir.join(socket));
        let port = listener.local_addr()?.port();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(join(client, UnixStream::connect(socket.clone())));
            }
        });
        anyhow::Ok(port)
    };
    Ok((listen(API_SOCKET).await?, listen(HTTP_SOCKET).await?))
}

pub fn serve_inside(layout: &Layout) -> Result<()> {
    for (socket, address) in [(API_SOCKET, (Ipv4Addr::LOCALHOST, layout.api_port).into()), (HTTP_SOCKET, PROXY_HTTP)] {
        let listener = UnixListener::bind(layout.dir.join(socket))?;
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(join(client, TcpStream::connect(address)));
            }
        });
    }
    Ok(())
}

async fn join<Server: AsyncRead + AsyncWrite + Unpin>(
    mut client: impl AsyncRead + AsyncWrite + Unpin,
    server: impl Future<Output = io::Result<Server>>,
) -> io::Result<(u64, u64)> {
    io::copy_bidirectional(&mut client, &mut server.await?).await
}
