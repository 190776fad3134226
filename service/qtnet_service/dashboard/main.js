const given = new URLSearchParams(location.hash.slice(1)).get("token");
if (given) sessionStorage.token = given;
history.replaceState(null, "", "/");
const headers = { Authorization: `Bearer ${sessionStorage.token}` };
const notice = document.getElementById("notice");

async function get(path) {
  const reply = await fetch(`/v1${path}`, { headers });
  if (!reply.ok) throw new Error(`${(await reply.json()).detail}. Run "qtnet token" for the link.`);
  return reply.json();
}

function plot(id, title, traces) {
  const xaxis = { type: "category", nticks: 6 };
  Plotly.react(id, traces, { title: { text: title }, height: 320, xaxis, uirevision: 1 });
}

async function draw() {
  const [account] = (await get("/accounts")).items;
  if (!account) return void (notice.textContent = "No accounts yet.");
  notice.textContent = `${account.name}: paper trading${account.made_up ? " on made-up prices" : ""}.`;
  const parts = ["signal", "position", "metrics", "fills?order=desc", "equity?order=desc&limit=720"];
  const [signal, position, metrics, fills, equity] = await Promise.all(
    parts.map((part) => get(`/accounts/${account.name}/${part}`)),
  );
  const figures = {
    Signal: signal.side,
    Position: `${position.side} ${position.lots}`,
    Equity: position.equity,
    Return: `${(100 * metrics.total_return).toFixed(2)}%`,
    Sharpe: metrics.sharpe?.toFixed(2) ?? "-",
    Drawdown: `${(100 * metrics.max_drawdown).toFixed(2)}%`,
  };
  document.getElementById("figures").replaceChildren(...Object.entries(figures).map(([name, value]) => {
    const box = document.createElement("div");
    box.appendChild(document.createElement("dt")).textContent = name;
    box.appendChild(document.createElement("dd")).textContent = value;
    return box;
  }));
  const line = (rows, key) => ({ name: key, x: rows.map((r) => r.time.slice(5, 16)), y: rows.map((r) => +r[key]) });
  const bars = (await get(`/instruments/${account.instrument}/bars?order=desc&limit=720`)).items.reverse();
  const marks = (side, symbol) => ({
    ...line(fills.items.filter((f) => f.side === side && f.time >= bars[0].time), "price"),
    name: side, mode: "markers", marker: { symbol, size: 10 },
  });
  plot("price", "Price", [line(bars, "close"), marks("buy", "triangle-up"), marks("sell", "triangle-down")]);
  plot("equity", "Equity", [line(equity.items.reverse(), "equity")]);
}

for (;;) {
  try {
    await draw();
    const events = (await fetch("/v1/events", { headers })).body.getReader();
    while (!(await events.read()).done) await draw();
  } catch (error) {
    notice.textContent = error.message;
  }
  await new Promise((resolve) => setTimeout(resolve, 2000));
}
