// Serves a request every 5 ms, and once builds a report instead.
let total = 0, request = 0;

function buildReport() {
  for (const end = Date.now() + 700; Date.now() < end; )
    for (let row = 0; row < 100000; row++) total = (total * 31 + row) | 0;
}

const timer = setInterval(() => {
  if (++request == 150) buildReport();
  if (request == 200) clearInterval(timer);
}, 5);
