//! Real network namespaces behind the shipped ruleset. The test runs itself again in a namespace of its own.

use std::{
    fs::File,
    net::{TcpListener, UdpSocket},
    os::fd::AsFd,
    path::Path,
};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde_json::json;
use tokio::process::{Child, Command};

use crate::lab::*;

const INSIDE: &str = "MOATGATE_TEST_IN_NAMESPACE";

/// Runs the calling test again in a network namespace that has only loopback. False in that second run.
pub(crate) async fn ran_in_own_network() -> bool {
    if std::env::var_os(INSIDE).is_some() {
        sh("ip link set lo up").await;
        return false;
    }
    let (mut again, thread) = (Command::new("unshare"), std::thread::current());
    again.args(["--map-root-user", "--net"]).arg(std::env::current_exe().unwrap()).env(INSIDE, "1");
    let ran = again.args(["--ignored", "--exact", thread.name().unwrap()]).output().await.unwrap();
    assert_has(&String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()), &["1 passed"]);
    true
}

/// Another machine: a process that holds a namespace open.
struct Machine(Child);

impl Machine {
    /// Linked to this one by `port`, which is `eth0` over there.
    async fn start(port: &str, script: &str) -> Self {
        let machine = Self(Command::new("unshare").args(["--net", "sleep", "600"]).kill_on_drop(true).spawn().unwrap());
        let namespace = |pid: &str| std::fs::read_link(format!("/proc/{pid}/ns/net")).unwrap();
        eventually("it has its namespace", async || namespace(&machine.pid()) != namespace("self")).await;
        sh(&format!("ip link add name {port} up type veth peer name eth0 netns {}", machine.pid())).await;
        let mut inside = Command::new("nsenter");
        run(inside.args([
            "--net",
            "--target",
            &machine.pid(),
            "sh",
            "-ec",
            &format!("{script}; ip link set eth0 up; ip link set lo up"),
        ]))
        .await
        .success();
        machine
    }

    fn pid(&self) -> String {
        self.0.id().unwrap().to_string()
    }

    /// A socket stays in the namespace that it was made in.
    fn within<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let namespace = File::open(format!("/proc/{}/ns/net", self.pid())).unwrap();
        let there = || {
            move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
            work()
        };
        std::thread::scope(|scope| scope.spawn(there).join().unwrap())
    }

    /// With the space's placeholders and CA, and no proxy variable.
    async fn bash(&self, space: &Space, script: &str) -> Ran {
        let mut command = space.command("nsenter");
        for name in space.variables.keys().filter(|name| name.to_lowercase().ends_with("_proxy")) {
            command.env_remove(name);
        }
        run(command.args(["--net", "--target", &self.pid(), "bash", "-ec", script])).await
    }
}

async fn sh(script: &str) {
    run(Command::new("sh").args(["-ec", script])).await.success();
}

/// The steps of `docs/deploying.md`.
async fn attach(number: u8) -> Machine {
    let (port, mac, v4, v6) = (
        format!("space-{number}"),
        format!("02:00:00:00:00:0{number}"),
        format!("10.9.0.{number}"),
        format!("fd09::{number}"),
    );
    let addresses = format!(
        "ip link set eth0 address {mac} up; ip address add {v4}/24 dev eth0; ip address add {v6}/64 dev eth0 nodad"
    );
    let machine = Machine::start(
        &port,
        &format!("{addresses}; ip route add default via 10.9.0.1; ip route add default via fd09::1"),
    )
    .await;
    sh(&format!(
        "ip link set {port} master spaces0
         nft add element bridge moatgate ipv4 '{{ {port} . {mac} . {v4} }}'
         nft add element bridge moatgate ipv6 '{{ {port} . {mac} . {v6} }}'
         ip neighbour replace {v6} lladdr {mac} dev spaces0 nud permanent"
    ))
    .await;
    machine
}

#[tokio::test]
#[ignore = "needs nftables, iproute2 and leave to make namespaces"]
async fn spaces_behind_the_ruleset_get_their_own_grants_and_no_way_around() {
    if ran_in_own_network().await {
        return;
    }
    let ruleset = Path::new(env!("CARGO_MANIFEST_DIR")).join("config/moatgate.nft");
    sh(&format!(
        "echo 1 >/proc/sys/net/ipv4/ip_forward
         ip link add name spaces0 address 02:00:00:00:00:01 up type bridge no_linklocal_learn 1
         ip address add 10.9.0.1/24 dev spaces0; ip address add fd09::1/64 dev spaces0 nodad; nft -f {}",
        ruleset.display()
    ))
    .await;
    let outside = Machine::start(
        "outside",
        "ip address add 192.0.2.2/24 dev eth0; ip link set eth0 up; ip route add default via 192.0.2.1",
    )
    .await;
    sh("ip address add 192.0.2.1/24 dev outside").await;
    let (dev_machine, ci_machine) = (attach(2).await, attach(3).await);
    sh(&format!("nft -f {}", ruleset.display())).await;
    let mut lab = Lab::start_with(|lab| {
        lab.set("proxy/transparent", json!("[::]:3129"));
        lab.set("spaces/dev/addresses", json!(["10.9.0.2", "fd09::2"]));
        lab.set("spaces/ci/addresses", json!(["10.9.0.3", "fd09::3"]));
    })
    .await;
    let (dev, ci) = (lab.space("dev").await, lab.space("ci").await);

    // Whatever address a name had in the space, the gateway resolves it anew.
    let stripe =
        |address| format!("curl -fsS -m 20 --resolve api.stripe.com:443:{address} -u $STRIPE_API_KEY: {STRIPE}");
    for address in ["192.0.2.2", "[2001:db8::2]", "10.9.0.1"] {
        dev_machine.bash(&dev, &stripe(address)).await.success();
        assert_has(&ci_machine.bash(&dev, &stripe(address)).await.failure(), &["403"]);
    }
    let clone = |name, to| {
        format!("git -c http.curloptResolve=github.com:443:192.0.2.2 clone -q https://github.com/acme/{name} {to}")
    };
    for name in ["acme/app", "acme/other"] {
        lab.upstream.github().create(name, "").await;
    }
    dev_machine.bash(&dev, &clone("other", "a")).await.success();
    ci_machine.bash(&ci, &clone("app", "b")).await.success();
    ci_machine.bash(&ci, &clone("other", "c")).await.failure();

    let mail = outside.within(|| TcpListener::bind("192.0.2.2:25").unwrap());
    std::thread::spawn(move || {
        mail.incoming().for_each(|stream| drop(std::io::Write::write_all(&mut stream.unwrap(), b"220\n")))
    });
    let greeting = "head -1 </dev/tcp/192.0.2.2/25";
    assert_eq!(ci_machine.bash(&ci, greeting).await.stdout, "");
    lab.change("upstream/allow_private", json!(["192.0.2.2"])).await;
    assert_eq!(ci_machine.bash(&ci, greeting).await.success(), "220\n");

    let sockets = [
        outside.within(|| UdpSocket::bind("0.0.0.0:443")),
        dev_machine.within(|| UdpSocket::bind("0.0.0.0:443")),
        UdpSocket::bind("0.0.0.0:443"),
    ];
    let sockets = sockets.map(|socket| socket.inspect(|socket| socket.set_nonblocking(true).unwrap()).unwrap());
    let datagrams = "for to in 192.0.2.2 10.9.0.2 10.9.0.1; do echo >/dev/udp/$to/443 || true; done";
    ci_machine.bash(&ci, datagrams).await.success();
    let as_dev = stripe("192.0.2.2").replace("-m 20", "-m 2 --interface 10.9.0.2");
    assert_has(
        &ci_machine.bash(&dev, &format!("ip address add 10.9.0.2/32 dev eth0; {as_dev}")).await.failure(),
        &["(28)"],
    );
    ci_machine.bash(&ci, "ip address delete 10.9.0.2/32 dev eth0").await.success();
    assert!(sockets.iter().all(|socket| socket.recv(&mut [0]).is_err()), "a datagram got around the gateway");
    dev_machine.bash(&dev, &stripe("192.0.2.2")).await.success();

    // Without the ruleset the same datagrams arrive, so it is what stopped them.
    sh("nft flush ruleset").await;
    for socket in &sockets {
        eventually("a datagram arrives", async || {
            ci_machine.bash(&ci, datagrams).await.code == Some(0) && socket.recv(&mut [0]).is_ok()
        })
        .await;
    }

    sh("sysctl -qew net.bridge.bridge-nf-call-iptables=0; ip rule add fwmark 1 lookup 100; ip route add local default dev lo table 100
        nft 'add table inet t; add chain inet t c { type filter hook prerouting priority mangle; }
             add rule inet t c iifname spaces0 meta l4proto tcp tproxy to :3129 meta mark set 1'")
    .await;
    dev_machine.bash(&dev, &stripe("192.0.2.2")).await.success();
    assert_eq!(dev_machine.bash(&dev, greeting).await.success(), "220\n");
    eventually("both went through the gateway", async || {
        lab.audit_lines().iter().any(|line| line["port"] == 25 && line["space"] == "dev")
    })
    .await;
}
