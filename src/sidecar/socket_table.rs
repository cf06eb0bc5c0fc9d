//! The pod's TCP sockets, through Linux's sock_diag. Unlike `/proc/net/tcp`, it says when each last had traffic.

use std::{
    fs,
    io::{self, Read},
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use socket2::{Domain, Protocol, Type};

const AF_NETLINK: i32 = 16;
const NETLINK_SOCK_DIAG: i32 = 4;
const AF_INET_AND_6: [u8; 2] = [2, 10];
const IPPROTO_TCP: u8 = 6;
const TCP_LISTEN: u8 = 10;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const NLM_F_REQUEST_DUMP: u16 = 0x301;
const INET_DIAG_INFO: u16 = 2;
/// The sizes of `nlmsghdr`, `inet_diag_req_v2` and `inet_diag_msg`.
const HEADER: usize = 16;
const REQUEST: usize = 56;
const MESSAGE: usize = 72;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Listening,
    Open,
    Closing,
}

#[derive(Debug)]
pub struct Socket {
    pub id: u64,
    pub address: IpAddr,
    pub port: u16,
    pub phase: Phase,
    pub quiet_for: Option<Duration>,
}

/// How many connections the pod has ever been offered.
pub fn ever_opened() -> io::Result<u64> {
    let counters = fs::read_to_string("/proc/net/snmp")?;
    let mut rows = counters.lines().filter(|line| line.starts_with("Tcp:")).map(str::split_whitespace);
    let found = rows.next().zip(rows.next()).and_then(|(names, values)| {
        names.zip(values).find(|(name, _)| *name == "PassiveOpens").and_then(|(_, value)| value.parse().ok())
    });
    found.ok_or_else(|| io::Error::other("/proc/net/snmp has no PassiveOpens"))
}

/// Listeners come before their connections. Without `wants_traffic` it takes half the time, and `quiet_for` is `None`.
pub fn visit(wants_traffic: bool, visit: impl FnMut(Socket)) -> io::Result<()> {
    ask(u32::MAX, wants_traffic, visit)
}

/// The kernel then need not walk the machine's whole table of connections.
pub fn listeners() -> io::Result<Vec<SocketAddr>> {
    let mut found = Vec::new();
    ask(1 << TCP_LISTEN, false, |socket| found.push(SocketAddr::new(socket.address, socket.port)))?;
    Ok(found)
}

/// `states` has a bit for each of TCP's.
fn ask(states: u32, wants_traffic: bool, mut visit: impl FnMut(Socket)) -> io::Result<()> {
    let mut kernel =
        socket2::Socket::new(Domain::from(AF_NETLINK), Type::DGRAM, Some(Protocol::from(NETLINK_SOCK_DIAG)))?;
    kernel.set_read_timeout(Some(Duration::from_secs(1)))?;
    let mut buffer = vec![0; 32 << 10];
    for family in AF_INET_AND_6 {
        kernel.send(&request(family, states, wants_traffic))?;
        loop {
            let length = kernel.read(&mut buffer)?;
            if read_batch(&buffer[..length], &mut visit).ok_or_else(|| io::Error::other("the kernel refuses"))? {
                break;
            }
        }
    }
    Ok(())
}

fn request(family: u8, states: u32, wants_traffic: bool) -> Vec<u8> {
    let (length, extensions) = ((HEADER + REQUEST) as u32, u8::from(wants_traffic) << (INET_DIAG_INFO - 1));
    let (kind, flags) = (SOCK_DIAG_BY_FAMILY.to_ne_bytes(), NLM_F_REQUEST_DUMP.to_ne_bytes());
    let (sequence_and_sender, states) = ([0; 8], states.to_ne_bytes());
    let what = [family, IPPROTO_TCP, extensions, 0];
    [&length.to_ne_bytes()[..], &kind, &flags, &sequence_and_sender, &what, &states, &[0; REQUEST - 8]].concat()
}

fn at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

/// Whether it was the last batch. `None` for an error.
fn read_batch(mut batch: &[u8], visit: &mut impl FnMut(Socket)) -> Option<bool> {
    const DONE: u16 = 3;
    while !batch.is_empty() {
        let length = u32::from_ne_bytes(at(batch, 0)?) as usize;
        let body = batch.get(HEADER..length)?;
        match u16::from_ne_bytes(at(batch, 4)?) {
            SOCK_DIAG_BY_FAMILY => visit(read_socket(body)?),
            kind => return (kind == DONE && at(body, 0) == Some([0; 4])).then_some(true),
        }
        batch = batch.get(length.next_multiple_of(4)..).unwrap_or_default();
    }
    Some(false)
}

fn read_socket(message: &[u8]) -> Option<Socket> {
    let phase = match message.get(1)? {
        &TCP_LISTEN => Phase::Listening,
        1 => Phase::Open,
        _ => Phase::Closing,
    };
    let (port, id) = (u16::from_be_bytes(at(message, 4)?), u64::from_ne_bytes(at(message, 44)?));
    let is_ipv4 = message.first() == AF_INET_AND_6.first();
    let address =
        if is_ipv4 { at::<4>(message, 8)?.into() } else { IpAddr::from(at::<16>(message, 8)?).to_canonical() };
    Some(Socket { id, address, port, phase, quiet_for: quiet_for(message.get(MESSAGE..)?) })
}

/// The lesser of `tcpi_last_data_sent` and `tcpi_last_data_recv`.
fn quiet_for(mut attributes: &[u8]) -> Option<Duration> {
    while u16::from_ne_bytes(at(attributes, 2)?) != INET_DIAG_INFO {
        attributes =
            attributes.get(usize::from(u16::from_ne_bytes(at(attributes, 0)?)).max(4).next_multiple_of(4)..)?;
    }
    let millis = |offset: usize| at(attributes, 4 + offset).map(u32::from_ne_bytes);
    Some(Duration::from_millis(millis(44)?.min(millis(52)?).into()))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    #[cfg(target_os = "linux")]
    fn the_kernel_shows_a_listener_and_then_its_connections() {
        let (listener, before) = (TcpListener::bind("127.0.0.1:0").unwrap(), ever_opened().unwrap());
        let address = listener.local_addr().unwrap();
        let _connections = [(); 200].map(|()| (TcpStream::connect(address).unwrap(), listener.accept().unwrap()));
        let mut found = Vec::new();
        visit(true, |socket| found.extend((socket.port == address.port()).then_some(socket))).unwrap();
        let is_fresh = |socket: &&Socket| socket.phase == Phase::Open && socket.quiet_for.unwrap().as_secs() < 600;
        assert_eq!((found[0].phase, found.iter().filter(is_fresh).count()), (Phase::Listening, 200));
        assert!(ever_opened().unwrap() >= before + 200);
        assert_eq!(listeners().unwrap().iter().filter(|found| **found == address).count(), 1);
    }

    proptest::proptest! {
        #![proptest_config(crate::api::fixtures::seeded())]

        #[test]
        fn a_spoilt_batch_gives_no_more_sockets_than_it_has_room_for(body in proptest::collection::vec(0..4_u8, 0..300)) {
            let mut batch = [&request(2, 0, true)[..HEADER], &body].concat();
            batch[..4].copy_from_slice(&(body.len() as u32).to_ne_bytes());
            let mut sockets = 0;
            read_batch(&batch, &mut |_| sockets += 1);
            proptest::prop_assert!(sockets <= batch.len() / (HEADER + MESSAGE));
        }
    }
}
