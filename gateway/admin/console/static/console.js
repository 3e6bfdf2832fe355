// Every page works without this. It adds the viewer's time zone, refreshing, and the / key.
const REFRESH_EVERY = 5000;
const ownZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
const inUtc = localStorage.getItem("utc") === "yes";

// As 2027-01-31T09:00:00, on the clock that the viewer chose.
function onClock(text) {
  const moment = new Date(text);
  const offset = inUtc ? 0 : moment.getTimezoneOffset() * 60000;
  return new Date(moment - offset).toISOString().slice(0, 19);
}

function showTimes() {
  for (const time of document.querySelectorAll("time")) time.textContent = onClock(time.dateTime).replace("T", " ");
}

function offerZones() {
  document.getElementById("zone").textContent = inUtc ? "UTC" : ownZone;
  const button = document.getElementById("utc");
  button.textContent = `Show ${inUtc ? ownZone : "UTC"}`;
  button.hidden = ownZone === "UTC";
  button.onclick = () => {
    localStorage.setItem("utc", inUtc ? "no" : "yes");
    location.reload();
  };
}

// The viewer picks on their own clock, and the URL holds UTC, so that a link means the same to everyone.
function offerPickers() {
  for (const input of document.querySelectorAll("[data-moment]")) {
    const given = /T.*\d$/.test(input.value) && !/T.*[+-]/.test(input.value) ? `${input.value}Z` : input.value;
    if (given && isNaN(new Date(given))) continue;
    Object.assign(input, { value: "", type: "datetime-local", step: 1 });
    if (given) input.value = onClock(given);
  }
  for (const form of document.querySelectorAll("form.filters")) {
    form.addEventListener("formdata", ({ formData }) => {
      for (const { name, value } of form.querySelectorAll("[type=datetime-local]")) {
        if (value) formData.set(name, new Date(inUtc ? `${value}Z` : value).toISOString());
      }
      for (const [name, value] of [...formData]) if (!value) formData.delete(name);
    });
  }
}

async function refresh() {
  const main = document.querySelector("main");
  const answer = await fetch(location.href, { signal: AbortSignal.timeout(2 * REFRESH_EVERY) }).catch(() => null);
  const text = answer?.ok && (await answer.text().catch(() => null));
  document.getElementById("stale").hidden = Boolean(text);
  if (answer?.redirected) return location.reload();
  if (text && getSelection().isCollapsed) {
    const page = new DOMParser().parseFromString(text, "text/html");
    const stops = () => [...main.querySelectorAll("a, button, [tabindex]")];
    // By what it does, not by its place: the keyboard must not land on another alert's button.
    const identity = (stop) => stop.form?.outerHTML ?? stop.href ?? stop.ariaLabel;
    const focused = main.contains(document.activeElement) && identity(document.activeElement);
    main.replaceChildren(...page.querySelector("main").children);
    stops().find((stop) => identity(stop) === focused)?.focus({ preventScroll: true });
    document.title = page.title;
    showTimes();
  }
  setTimeout(refresh, REFRESH_EVERY);
}

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, select")) return;
  event.preventDefault();
  document.querySelector("[type=search]")?.select();
  document.querySelector("[type=search]")?.focus();
});
showTimes();
offerZones();
offerPickers();
if (document.querySelector("[data-refresh]")) setTimeout(refresh, REFRESH_EVERY);
