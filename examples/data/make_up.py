"""Write the synthetic tables of the examples and the tutorial. No row describes a real person."""

from pathlib import Path

import numpy as np
import pandas as pd

OUTPUT_DIRECTORY = Path(__file__).parent
BAKERY_TRAINING_DAYS = 730
BAKERY_FORECAST_DAYS = 14


def generate_customers(rng, row_count, first_id):
    """Return subscribers, and whether each has `left`, from a logistic model."""
    table = pd.DataFrame(
        {
            "customer": [f"C{number}" for number in range(first_id, first_id + row_count)],
            "plan": rng.choice(["monthly", "yearly", "family"], row_count, p=[0.5, 0.3, 0.2]),
            "months": rng.integers(1, 72, row_count),
            "bill": rng.gamma(9, 5, row_count).round(2),
            "complaints": rng.poisson(0.6, row_count),
            "logins": rng.poisson(9, row_count),
        }
    )
    log_odds = 0.8 * table.complaints - 0.03 * table.months - 0.15 * table.logins - 1.2
    log_odds += np.where(table.plan == "monthly", 0.035 * table.bill, 0)
    has_left = rng.logistic(size=row_count) < log_odds
    return table.assign(left=np.where(has_left, "yes", "no"))


def generate_bakery_sales(rng, day_count):
    """Return daily sales of `loaves`, which depend on the season, weekends, rain and offers."""
    table = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=day_count)})
    rainfall = rng.exponential(3, day_count).round(1)
    is_rainy = rng.random(day_count) < 0.4
    table["rain"] = np.where(is_rainy, rainfall, 0)
    table["offer"] = rng.choice(["none", "two for one"], day_count, p=[0.85, 0.15])

    season_factor = 1 + 0.15 * np.cos(2 * np.pi * table.date.dt.day_of_year / 365)
    weekend_factor = np.where(table.date.dt.day_of_week >= 5, 1.6, 1)
    rain_factor = np.exp(-0.03 * table.rain)
    offer_factor = np.where(table.offer == "none", 1, 1.4)
    mean_sales = 120 * season_factor * weekend_factor * rain_factor * offer_factor
    daily_noise = rng.gamma(100, 0.01, day_count)
    return table.assign(loaves=rng.poisson(mean_sales * daily_noise))


def write_table(table, file_name):
    table.to_csv(OUTPUT_DIRECTORY / file_name, index=False)


def write_crm_export(rng, customers, file_name):
    """Write as a German spreadsheet does, with a title, semicolons, units and mixed letter case."""
    is_capitalized = rng.random(len(customers)) < 0.1
    is_login_count_missing = rng.random(len(customers)) < 0.05
    join_dates = pd.Timestamp("2026-04-01") - pd.to_timedelta(customers.months * 30, "D")

    table = customers.rename(columns={"months": "joined"}).assign(
        plan=np.where(is_capitalized, customers.plan.str.title(), customers.plan),
        joined=join_dates.dt.strftime("%d.%m.%Y"),
        bill=[f"{bill:.2f} €".replace(".", ",") for bill in customers.bill],
        logins=np.where(is_login_count_missing, "n/a", customers.logins.astype(str)),
    )
    content = "Customer export\n\n" + table.to_csv(sep=";", index=False)
    (OUTPUT_DIRECTORY / file_name).write_text(content, encoding="cp1252")


def main():
    # All tables draw from one generator, so reordering these steps changes their content.
    rng = np.random.default_rng(0)

    write_table(generate_customers(rng, 1500, first_id=1000), "customers.csv")
    write_table(generate_customers(rng, 500, first_id=5000), "customers_march.csv")

    sales = generate_bakery_sales(rng, BAKERY_TRAINING_DAYS + BAKERY_FORECAST_DAYS)
    write_table(sales[:BAKERY_TRAINING_DAYS], "bakery.csv")
    write_table(sales[BAKERY_TRAINING_DAYS:].drop(columns="loaves"), "bakery_next.csv")

    past_customers = generate_customers(rng, 1200, first_id=10_000)
    write_crm_export(rng, past_customers, "crm_export.csv")
    current_customers = generate_customers(rng, 300, first_id=20_000).drop(columns="left")
    write_crm_export(rng, current_customers, "crm_current.csv")


if __name__ == "__main__":
    main()
