use super::*;
use crate::routes::Flavour;

const POD: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::new(10, 0, 0, 7)), 7654);

/// How far a replica has got with the route.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Down,
    NoRoute,
    NoEndpoint,
    Whole,
}

/// Replicas of a proxy that behaves as Traefik does, told apart by their ports, and a game behind them.
struct Network {
    replicas: Vec<Stage>,
    /// The proxy's answer where it has no route.
    fallback: Answer,
    game: Answer,
}

fn reply(status: u16, body: &str) -> Answer {
    Answer::Reply(Reply { status, body: Some(body.into()), ..Default::default() })
}

fn go_not_found() -> Answer {
    reply(404, "404 page not found\n")
}

impl World for Network {
    async fn ask(&self, request: &Request) -> Answer {
        if request.address == POD {
            return self.game.clone();
        }
        match (self.replicas[usize::from(request.address.port())], &self.game) {
            (Stage::Down, _) => Answer::Refused,
            (Stage::NoRoute, _) => self.fallback.clone(),
            _ if request.host.contains(NOBODY) => self.fallback.clone(),
            (Stage::NoEndpoint, _) => reply(503, "no available server"),
            _ if request.is_odd => reply(500, "Internal Server Error"),
            (_, Answer::Refused | Answer::Closed) => reply(502, "Bad Gateway"),
            (_, answer) => answer.clone(),
        }
    }

    async fn recall(&self, control: &Request) -> Answer {
        self.ask(control).await
    }

    fn ways(&self, _: &Site, _: bool) -> Vec<Way> {
        vec![Way::plain()]
    }

    async fn replicas(&self, _: &Way) -> Result<Vec<SocketAddr>, String> {
        Ok((0..self.replicas.len() as u16).map(|port| SocketAddr::from(([10, 0, 0, 1], port))).collect())
    }

    fn is_busy(&self, _: &Site) -> bool {
        false
    }
}

/// What is found at once, and after a minute.
async fn findings(network: &Network, needs: Proof) -> [Finding; 2] {
    let question = Question {
        is_for_pod: false,
        version: "1".into(),
        is_change: false,
        site: Site::default(),
        flavour: Flavour::Traefik,
        hosts: vec![Host { name: "a.games.test".into(), tls_secret: None }],
        prefix: String::new(),
        strips_prefix: false,
        path: "/".into(),
        ends_tls: false,
        has_secure_url: false,
        pod: Some(POD),
        needs,
    };
    let inquiry = Inquiry::new(network, &question);
    let first = inquiry.attempt().await;
    tokio::time::advance(Duration::from_secs(60)).await;
    [first, inquiry.attempt().await]
}

#[tokio::test(start_paused = true)]
async fn a_route_is_proven_exactly_when_it_is_whole_whatever_the_game_and_the_fallback_answer() {
    let answers = [reply(200, "game"), reply(404, "Cannot GET /"), go_not_found(), reply(302, ""), reply(503, "full")];
    for game in answers.into_iter().chain([Answer::Closed, Answer::Silence]) {
        for fallback in [go_not_found(), reply(200, "the studio's site"), reply(503, "no such host")] {
            for stage in [Stage::Down, Stage::NoRoute, Stage::NoEndpoint, Stage::Whole] {
                let network = Network { replicas: vec![stage], fallback: fallback.clone(), game: game.clone() };
                let are_proven = findings(&network, Proof::Answers).await.map(|finding| finding == Finding::Proven);
                assert_eq!(are_proven, [stage == Stage::Whole; 2], "{stage:?}, {game:?}, {fallback:?}");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_closed_port_shows_the_route_but_not_the_game() {
    let network = |stage| Network { replicas: vec![stage], fallback: go_not_found(), game: Answer::Refused };
    assert_eq!(findings(&network(Stage::Whole), Proof::Forwards).await[0], Finding::Proven);
    assert!(matches!(findings(&network(Stage::Whole), Proof::Answers).await[1], Finding::Loaded(_)));
    assert!(matches!(findings(&network(Stage::NoEndpoint), Proof::Loaded).await[1], Finding::Failing(_)));
}

#[tokio::test(start_paused = true)]
async fn every_replica_that_takes_connections_must_have_the_route() {
    use Stage::*;
    for (replicas, is_proven) in
        [([Whole, Whole], true), ([Whole, Down], true), ([Whole, NoRoute], false), ([NoEndpoint, Whole], false)]
    {
        let network = Network { replicas: replicas.into(), fallback: go_not_found(), game: reply(200, "game") };
        assert_eq!(findings(&network, Proof::Forwards).await[1] == Finding::Proven, is_proven, "{replicas:?}");
    }
}
